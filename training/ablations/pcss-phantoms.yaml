# Do P-CSS and Cube remove a planted bias? The paper's own pair of findings co-occurs in training, and not in test.
format_version: 1
recipe: vanilla-cpu
settings:
  phantoms: 1600
  phantom_pair: [Pleural Effusion, Pneumothorax]
  phantom_coupling: 0.9
  shared_cache: true  # with pcss-r2gen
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
  - {name: P-CSS, settings: {fine_tuning: pcss}}
  - {name: Cube, settings: {fine_tuning: cube}}
  - {name: both, settings: {fine_tuning: sequence}}
  - {name: swap, settings: &swap {fine_tuning: pcss, pcss_form: swap, pcss_share: 0.8}}
  # Each of these gives up one of the swap form's differences from the paper's.
  - {name: swap with zeros, against: swap, settings: {<<: *swap, pcss_swap_parts: [affirmed, sparing]}}
  - {name: swap of any class, against: swap, settings: {<<: *swap, pcss_swap_parts: [donor, sparing]}}
  - {name: swap without sparing, against: swap, settings: {<<: *swap, pcss_swap_parts: [donor, affirmed]}}
  - {name: swap at the paper's share, against: swap, settings: {<<: *swap, pcss_share: 0.25}}
