# @package _global_
defaults:
  - override /architecture: faster_rcnn_small

dataset:
  name: camvid_boxes
  _target_: tta.data.benchmarks.camvid.camvid
  root: ${data_root}/camvid
  task: detection
  target: dusk  # day for no shift
  image_size: [480, 352]
