# iu-gpu, with a schedule for about 150,000 studies. Not run on a GPU: untuned.
format_version: 1
base: iu-gpu

equalize_images: true  # as MIMIC-CXR-JPG's are, so that a DICOM looks the same to the model
planted_lesions: 20000
moved_lesions: 5000
discriminator_epochs: 5
sham_share: 0.25
max_searches: 100000
decoder_epochs: 1
epochs: 2
batch_size: 32
max_report_tokens: 224
loader_workers: 8
