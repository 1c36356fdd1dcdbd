# @package _global_
defaults:
  - override /architecture: resnet

dataset:
  name: officehome
  _target_: tta.data.benchmarks.domains.officehome
  root: ${data_root}/OfficeHomeDataset_10072016
  task: classification
  source: art
  target: null  # A domain or a list; null is the other three.
  pool_size: 1024
  stream: all  # As papers do; scored keeps the pool, which is the dev split, out of the stream.
