# @package _global_
defaults:
  - override /architecture: detr

dataset:
  name: coco
  _target_: tta.data.benchmarks.coco.coco
  root: ${data_root}/coco
  task: detection
  checkpoint: facebook/detr-resnet-50
  pool_size: 1024
  image_size: [480, 320]  # Small enough for a CPU. DETR was trained at short sides of 480 to 800.
