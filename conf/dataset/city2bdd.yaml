# @package _global_
defaults:
  - override /architecture: faster_rcnn

dataset:
  name: city2bdd
  _target_: tta.data.benchmarks.driving.city2bdd
  root: ${data_root}
  task: detection
  release: null  # 2018 or det_20; null takes the one that is there.
  time: daytime  # night, dawn/dusk or all
