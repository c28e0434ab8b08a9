# The rows of the P-CSS paper's Table 2 for the Vanilla Transformer, at CPU size and at equal training steps.
format_version: 1
recipe: vanilla-cpu
seeds: [0, 1, 2, 3, 4]
rows:
  - {name: baseline, settings: {fine_tuning: control}}
  - {name: P-CSS, settings: {fine_tuning: pcss}}
  - {name: Cube, settings: {fine_tuning: cube}}
  - {name: both, settings: {fine_tuning: sequence}}
  - {name: swap, settings: {fine_tuning: pcss, pcss_form: swap, pcss_share: 1}}
