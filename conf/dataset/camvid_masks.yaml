# @package _global_
defaults:
  - override /architecture: drn_a_18

dataset:
  name: camvid_masks
  _target_: tta.data.benchmarks.camvid.camvid
  root: ${data_root}/camvid
  task: segmentation
  target: dusk  # day for no shift
  image_size: [240, 176]
