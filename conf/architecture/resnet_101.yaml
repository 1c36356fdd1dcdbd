# VisDA's source model.
defaults:
  - resnet

name: resnet_101
model:
  backbone: {name: resnet101.tv_in1k}
training:
  epochs: 10
  lr: 1.0e-3
