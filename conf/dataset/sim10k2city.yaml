# @package _global_
defaults:
  - override /architecture: faster_rcnn

dataset:
  name: sim10k2city
  _target_: tta.data.benchmarks.driving.sim10k2city
  root: ${data_root}
  task: detection
