# @package _global_
defaults:
  - override /architecture: faster_rcnn

dataset:
  name: city2kitti
  _target_: tta.data.benchmarks.driving.city2kitti
  root: ${data_root}
  task: detection
  pool_size: 2048
