# @package _global_
defaults:
  - override /architecture: resnet_small

dataset:
  name: pacs
  _target_: tta.data.benchmarks.domains.pacs
  root: ${data_root}/pacs
  task: classification
  source: photo
  target: null  # A domain or a list; null is the other three.
  pool_size: 512
  stream: scored  # all adds the pool, which is the dev split.
