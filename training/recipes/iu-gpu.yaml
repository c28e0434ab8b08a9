# The paper's text models, a chest encoder, and the choices that measured best in iu-cpu. Not run on a GPU: untuned.
format_version: 1
base: iu-paper

# RAD-DINO (MIT licence) at its own resolution, which gives 37 patches a side. The last two of its 12 layers train.
image_encoder: microsoft/rad-dino
image_size: 518
frozen_image_layers: 10
cache_frozen_layers: false  # it would take 2.1 MB an image
discriminator_image_learning_rate: 2.0e-5

use_lateral: true
use_indication: true
vocabulary: extended
discriminator_pooling: map
planted_lesions: 2000
moved_lesions: 500
sham_share: 1
search: ranked
negatives: image
max_patch_share: 0.375
flip_margin: 0.25

prompt: predicted
instruction: Generate a report.
visual_grid: 3
twins: [plant, move, remove]
targets: located  # `cleaned` keeps the radiologists' own wording of each finding
best_epoch_by: findings

generation_reduction: token_mean
decoder_epochs: 3
decoder_learning_rate: 1.0e-4
epochs: 5
batch_size: 16
group_by_length: false
learning_rate: 5.0e-5
image_learning_rate: 1.0e-5
schedule: cosine
num_beams: 1
