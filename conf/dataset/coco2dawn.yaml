# @package _global_
defaults:
  - override /architecture: detr

dataset:
  name: coco2dawn
  _target_: tta.data.benchmarks.dawn.coco2dawn
  task: detection
  root: ${data_root}/dawn
  checkpoint: facebook/detr-resnet-50
  image_size: [480, 320]  # Small enough for a CPU. DETR was trained at short sides of 480 to 800.
