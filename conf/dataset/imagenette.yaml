# @package _global_
defaults:
  - override /architecture: timm

dataset:
  name: imagenette
  _target_: tta.data.benchmarks.imagenet_classes.imagenet_classes
  root: ${data_root}/imagenette
  task: classification
  checkpoint: timm/resnet18.tv_in1k
  prefix: ILSVRC2012_val_  # The other files are in ImageNet's training set.
  imbalance: 1  # The last class keeps one image in this many.
  pool_size: 192
