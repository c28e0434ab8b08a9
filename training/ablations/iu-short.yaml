# The paper's Table 3 and each kind of twin on IU X-Ray, shortened for a CPU: images of half the side, and a smaller decoder.
# The decoder gets no predicted findings here. With them it only puts them into words, and no row could change a finding.
format_version: 1
recipe: iu-cpu
settings:
  image_size: 112
  planted_lesions: 2063
  moved_lesions: 500
  twins: []
  sham_share: 0
  discriminator_epochs: 4
  negatives: image
  max_patch_share: 0.375
  flip_margin: 0.25
  max_searches: 500
  prompt: plain
  scratch_decoder: {model_type: gpt2, n_embd: 96, n_layer: 2, n_head: 4, n_positions: 192, initializer_range: 0.06, attn_pdrop: 0, embd_pdrop: 0, resid_pdrop: 0, activation_function: gelu}
  scratch_text_encoder: {model_type: bert, hidden_size: 64, intermediate_size: 128, num_hidden_layers: 1, num_attention_heads: 2, attention_probs_dropout_prob: 0}
  vocab_size: 1000
  visual_grid: 2
  max_report_tokens: 72
  decoder_epochs: 5
  decoder_learning_rate: 3.0e-3
  epochs: 1
  learning_rate: 1.0e-3
  image_learning_rate: 1.0e-4
seeds: [0, 1, 2, 3, 4]
rows:
  - {name: Base, settings: {counterfactual_weight: 0}}
  - {name: (b) prompt, settings: {prompt: paper, counterfactual_weight: 0}}
  - {name: (c) L_CF}
  - {name: CoFE, settings: {prompt: paper}}
  - {name: plant, against: (c) L_CF, settings: {twins: [plant]}}
  - {name: plant and move, against: plant, settings: {twins: [plant, move]}}
  - {name: remove, against: (c) L_CF, settings: {twins: [remove]}}
  - {name: predicted findings, settings: {prompt: predicted, counterfactual_weight: 0}}
