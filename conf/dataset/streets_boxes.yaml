# @package _global_
defaults:
  - override /architecture: faster_rcnn_tiny

dataset:
  name: streets_boxes
  _target_: tta.data.generated.streets.streets
  root: ${cache_dir}
  task: detection
  fog: 0.02  # 0.005, 0.01, 0.02, or 0 for no shift.
  pool_size: 512
  scored_size: 128
  image_size: 128
