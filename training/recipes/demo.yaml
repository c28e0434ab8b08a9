# Every stage on phantoms, offline, in a few minutes on two CPU cores.
# To plant a bias that the test split lacks: --phantom-pair "[Cardiomegaly, Pleural Effusion]"
format_version: 1

phantoms: 1600
precision: fp32  # models this small gain nothing from half precision

# A small convolutional encoder learns from scratch in seconds, where a ViT of this size often misses a whole class.
image_encoder: null
scratch_image_encoder: {model_type: resnet, layer_type: basic, embedding_size: 16, hidden_sizes: [24, 48], depths: [1, 1]}
image_size: 96

discriminator_hidden_size: 64
discriminator_pooling: map
discriminator_epochs: 6
discriminator_batch_size: 16
discriminator_learning_rate: 3.0e-3
discriminator_image_learning_rate: 3.0e-3
sham_share: 0.25

bank_size: 280
search: ranked
max_patch_share: 0.25
flip_margin: 0.5
max_searches: 400

decoder: null
# GPT-2's initializer_range of 0.02 suits a wide model. A narrow one then learns slowly which side goes with which finding.
scratch_decoder: {model_type: gpt2, n_embd: 64, n_layer: 2, n_head: 4, n_positions: 192, initializer_range: 0.08, attn_pdrop: 0, embd_pdrop: 0, resid_pdrop: 0, activation_function: gelu}
text_encoder: null
scratch_text_encoder:
  model_type: bert
  hidden_size: 32
  intermediate_size: 64
  num_hidden_layers: 1
  num_attention_heads: 2
  attention_probs_dropout_prob: 0
vocab_size: 700
visual_grid: 2
prompt: predicted
instruction: Generate a report.
max_report_tokens: 96
projection_dim: 32
queue_size: 128
momentum: 0.95

targets: located
best_epoch_by: findings
decoder_epochs: 5
decoder_learning_rate: 3.0e-3
epochs: 1
batch_size: 16
learning_rate: 5.0e-4
image_learning_rate: 3.0e-4
group_by_length: false
schedule: cosine
num_beams: 1
