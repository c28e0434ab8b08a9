# Every stage on IU X-Ray, within an hour on two recent CPU cores.
format_version: 1

# Reports are written in fp32, and features cached in bf16 differ from those by enough to move the thresholds.
precision: fp32

# Joint training tunes only the last layer, so the other eleven are computed once and cached.
image_encoder: facebook/dinov2-small
image_size: 224
frozen_image_layers: 11
shared_cache: true

vocabulary: extended
planted_lesions: 2063  # one for each study of the papers' training split
moved_lesions: 500
discriminator_pooling: map
discriminator_image_learning_rate: 0
discriminator_hidden_size: 128
discriminator_epochs: 8
discriminator_learning_rate: 1.5e-3
sham_share: 0.25

search: ranked
negatives: image
max_patch_share: 0.375
flip_margin: 0.25
max_searches: 1000

decoder: null
scratch_decoder: {model_type: gpt2, n_embd: 128, n_layer: 3, n_head: 4, n_positions: 256, initializer_range: 0.06, attn_pdrop: 0, embd_pdrop: 0, resid_pdrop: 0, activation_function: gelu}
text_encoder: null
scratch_text_encoder:
  model_type: bert
  hidden_size: 128
  intermediate_size: 256
  num_hidden_layers: 1
  num_attention_heads: 4
  attention_probs_dropout_prob: 0
vocab_size: 2000
visual_grid: 3
prompt: predicted
instruction: Generate a report.
max_report_tokens: 128
projection_dim: 128
queue_size: 512
momentum: 0.99

twins: [plant, move, remove]
targets: located
best_epoch_by: findings
decoder_epochs: 8
decoder_learning_rate: 2.0e-3
epochs: 1
batch_size: 16
group_by_length: false  # it would part the short reports from those with findings
learning_rate: 2.0e-4
image_learning_rate: 3.0e-5
schedule: cosine
num_beams: 1
