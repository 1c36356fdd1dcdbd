# @package _global_
defaults:
  - override /architecture: timm

corruption: all
dataset:
  name: imagenetc
  _target_: tta.data.benchmarks.corrupted.imagenet_c
  root: ${data_root}
  task: classification
  checkpoint: timm/resnet50.tv_in1k  # The weights of RobustBench's "Standard_R50".
  pool_size: 2048
  stream: all  # As papers do; scored keeps the pool, which is the dev split, out of the stream.
