# @package _global_
defaults:
  - override /architecture: resnet

dataset:
  name: domainnet126
  _target_: tta.data.benchmarks.domains.domainnet126
  root: ${data_root}/domainnet126
  task: classification
  source: real
  target: null  # A domain or a list; null is the other three.
  pool_size: 2048
  stream: all  # As papers do; scored keeps the pool, which is the dev split, out of the stream.
