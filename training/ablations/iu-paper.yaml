# The CoFE paper's Table 3 at the paper's size and schedule, then what this package adds. It needs GPUs.
format_version: 1
recipe: iu-paper
rows:
  - name: Base
    settings: {decoder: null, text_encoder: null, prompt: plain, counterfactual_weight: 0}
  - name: (a) pretrained
    settings: {prompt: plain, counterfactual_weight: 0}
  - {name: (b) prompt, against: (a) pretrained, settings: {counterfactual_weight: 0}}
  - {name: (c) L_CF, against: (a) pretrained, settings: {prompt: plain}}
  - {name: (d) L_CF with random negatives, against: (c) L_CF, settings: {prompt: plain, negatives: random}}
  - {name: CoFE, against: (a) pretrained}
  - {name: (e) random negatives, against: CoFE, settings: {negatives: random}}
  - {name: ranked search, against: CoFE, settings: {search: ranked}}
  - {name: predicted prompt, against: CoFE, settings: {prompt: predicted}}
  - {name: consensus targets, against: predicted prompt, settings: {prompt: predicted, targets: consensus}}
  - {name: more training, against: CoFE, settings: {fine_tuning: control}}
  - {name: P-CSS, against: more training, settings: {fine_tuning: pcss}}
  - {name: Cube, against: more training, settings: {fine_tuning: cube}}
  - {name: P-CSS and Cube, against: more training, settings: {fine_tuning: sequence}}
