# @package _global_
# The NIPS 2017 adversarial competition's clean images, which were collected apart from ImageNet.
defaults:
  - override /architecture: timm

dataset:
  name: imagenet_like
  _target_: tta.data.benchmarks.imagenet_classes.imagenet_classes
  root: ${data_root}/imagenet_like/images
  task: classification
  checkpoint: timm/resnet18.tv_in1k
  prefix: ""  # Of the files that count.
  imbalance: 1  # The last class keeps one image in this many.
  pool_size: 192
