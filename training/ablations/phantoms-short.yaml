# The CoFE paper's Table 3 on faint phantoms with a planted bias, at CPU size. Row (a) is left out: every decoder is
# trained from scratch, alone and then jointly.
format_version: 1
recipe: demo
settings:
  phantom_pair: [Cardiomegaly, Pleural Effusion]
  phantom_coupling: 0.8
  phantom_faintest: 0.7
  image_size: 64
  # The paper's form, without maps.
  discriminator_pooling: max
  sham_share: 0
  search: raster
  max_patch_share: 1
  flip_margin: 0
  prompt: paper
  targets: reports
  max_report_tokens: 64
  decoder_epochs: 10
  epochs: 2
  first_validation_epoch: 2
  learning_rate: 1.0e-3
seeds: [0, 1, 2, 3, 4]
rows:
  - name: Base
    settings: {prompt: plain, counterfactual_weight: 0}
  - {name: (b) prompt, settings: {counterfactual_weight: 0}}
  - {name: (c) L_CF, settings: {prompt: plain}}
  - {name: (d) L_CF with random negatives, against: (c) L_CF, settings: {prompt: plain, negatives: random}}
  - {name: CoFE}
  - {name: (e) random negatives, against: CoFE, settings: {negatives: random}}
