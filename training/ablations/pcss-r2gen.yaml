# pcss-phantoms on R2Gen. Its steps take about three times as long, so P-CSS and Cube are only tried together.
format_version: 1
recipe: vanilla-cpu
settings:
  host: r2gen
  phantoms: 1600
  phantom_pair: [Pleural Effusion, Pneumothorax]
  phantom_coupling: 0.9
  shared_cache: true  # with pcss-phantoms
  scratch_decoder:
    model_type: bart
    d_model: 64
    encoder_layers: 0
    decoder_layers: 2
    decoder_attention_heads: 4
    decoder_ffn_dim: 128
    dropout: 0.0
    init_std: 0.1
    max_position_embeddings: 128
  vocab_size: 700
  max_report_tokens: 64
  epochs: 10
  learning_rate: 3.0e-3
  fine_tuning_epochs: 4
  fine_tuning_learning_rate: 3.0e-3
seeds: [0, 1, 2, 3, 4]
rows:
  - {name: baseline, settings: {fine_tuning: control}}
  - {name: both, settings: {fine_tuning: sequence}}
  - {name: swap, settings: {fine_tuning: pcss, pcss_form: swap, pcss_share: 0.8}}
