# LoRA on a trained model, for a few hundred studies of your own:
#   cofe train adapt --base-model MODEL --data studies.xlsx --out RUN
# The architecture, the prompt, the tokenizer and the way of decoding are the base model's.
format_version: 1

base_model: ""  # you must name one
lora: both
lora_rank: 8
lora_alpha: 16

discriminator_epochs: 10
discriminator_batch_size: 16
discriminator_learning_rate: 1.0e-3

epochs: 10
batch_size: 8
learning_rate: 1.0e-3
image_learning_rate: 1.0e-4
weight_decay: 0  # it would wear down the prompt's rows for findings that your studies lack
schedule: cosine
