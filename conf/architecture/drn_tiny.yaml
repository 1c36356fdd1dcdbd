# A narrow DRN-A that trains from scratch in about a minute on two cores, and downloads nothing.
defaults:
  - drn_a_18

name: drn_tiny
image_size: 128
model:
  backbone: {name: resnet10t, imagenet: false, widths: [32, 48, 64, 96]}
training:
  epochs: 8
  batch_size: 8
  lr: 5.0e-3
  scales: [0.85, 1.15]
  crop: [256, 128]
