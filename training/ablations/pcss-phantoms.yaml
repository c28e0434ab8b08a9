# Do P-CSS and Cube remove a planted bias? The paper's own pair of findings co-occurs in training, and not in test.
format_version: 1
recipe: vanilla-cpu
settings:
  phantoms: 3000
  phantom_pair: [Pleural Effusion, Pneumothorax]
  phantom_coupling: 0.9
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
  epochs: 6
  learning_rate: 3.0e-3
  fine_tuning_epochs: 4
  fine_tuning_learning_rate: 1.5e-3
seeds: [0, 1, 2]
rows:
  - {name: baseline, settings: {fine_tuning: control}}
  - {name: P-CSS, settings: {fine_tuning: pcss}}
  - {name: Cube, settings: {fine_tuning: cube}}
  - {name: both, settings: {fine_tuning: sequence}}
  - {name: P-CSS on every sample, settings: {fine_tuning: pcss, pcss_share: 1}}
  - {name: swap, settings: {fine_tuning: pcss, pcss_form: swap, pcss_share: 0.5}}
  - {name: swap and Cube, against: swap, settings: {fine_tuning: mixed, pcss_form: swap, pcss_share: 0.5}}
