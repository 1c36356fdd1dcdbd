# @package _global_
defaults:
  - override /architecture: resnext_29

corruption: all
dataset:
  name: cifar100c
  _target_: tta.data.benchmarks.corrupted.cifar_c
  root: ${data_root}
  task: classification
  classes: 100
  pool_size: 1024
  stream: all  # As papers do; scored keeps the pool, which is the dev split, out of the stream.
