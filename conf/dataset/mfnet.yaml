# @package _global_
defaults:
  - override /architecture: detr

dataset:
  name: mfnet
  _target_: tta.data.benchmarks.mfnet.mfnet
  task: detection
  root: ${data_root}/mfnet
  checkpoint: facebook/detr-resnet-50
  image_size: [480, 320]  # Small enough for a CPU. DETR was trained at short sides of 480 to 800.
