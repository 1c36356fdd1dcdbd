# @package _global_
defaults:
  - override /architecture: wrn_28_10

corruption: all
dataset:
  name: cifar10c
  _target_: tta.data.benchmarks.corrupted.cifar_c
  root: ${data_root}
  task: classification
  classes: 10
  pool_size: 1024
  stream: all  # As papers do; scored keeps the pool, which is the dev split, out of the stream.
