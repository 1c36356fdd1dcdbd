# @package _global_
defaults:
  - override /architecture: faster_rcnn

dataset:
  name: city2city
  _target_: tta.data.benchmarks.driving.city2foggy
  root: ${data_root}
  task: detection
  fog: 0
