# The paper's pretrained models, with the choices that measured best in iu-cpu. Not run: these values are untuned.
format_version: 1
base: iu-paper

sham_share: 1
search: ranked
max_patch_share: 0.25
flip_margin: 0.5

prompt: predicted
instruction: Generate a report.
visual_grid: 3
targets: consensus  # `cleaned` keeps the radiologists' own wording of each finding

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
