# An ImageNet ResNet-18 at 128 pixels, for a CPU.
defaults:
  - resnet

name: resnet_small
image_size: 128
model:
  backbone: {name: resnet18.a1_in1k}
  crop_share: 1
training:
  epochs: 4
  batch_size: 32
  optimizer: adamw
  lr: 3.0e-3
  weight_decay: 0.01
  warmup: 0.05
  scales: [1, 1.3]
  crop: [128, 128]
