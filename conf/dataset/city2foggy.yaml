# @package _global_
defaults:
  - override /architecture: faster_rcnn

dataset:
  name: city2foggy
  _target_: tta.data.benchmarks.driving.city2foggy
  root: ${data_root}
  task: detection
  fog: 0.02  # Attenuation per metre: 0.005, 0.01 or 0.02.
