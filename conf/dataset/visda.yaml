# @package _global_
defaults:
  - override /architecture: resnet_101

dataset:
  name: visda
  _target_: tta.data.benchmarks.domains.visda
  root: ${data_root}/visda
  task: classification
  pool_size: 2048
  stream: all  # As papers do; scored keeps the pool, which is the dev split, out of the stream.
