# @package _global_
defaults:
  - override /architecture: drn_tiny

dataset:
  name: streets_masks
  _target_: tta.data.generated.streets.streets
  root: ${cache_dir}
  task: segmentation
  fog: 0.02  # 0.005, 0.01, 0.02, or 0 for no shift.
  pool_size: 512
  scored_size: 128
  image_size: 128
