# Trains from scratch in about two minutes on two cores, and downloads nothing.
name: faster_rcnn_tiny
family: faster_rcnn
task: detection
image_size: 128
longest_side: 1333
model:
  _target_: tta.models.adapters.faster_rcnn.faster_rcnn
  backbone: {name: resnet10t, imagenet: false, widths: [32, 64, 96, 128]}
  stages: [2, 3]
  channels: 32
  anchor_sizes: [[12, 20], [32, 48], [64, 96]]
  head_width: 128
  proposals: 48
  sampled_proposals: 32
training:
  seed: 0
  epochs: 12
  batch_size: 8
  optimizer: adamw
  lr: 3.0e-3
  weight_decay: 0.05
  warmup: 0.05
  clip: 10
  scales: [0.85, 1.15]
  batch_statistics: true
