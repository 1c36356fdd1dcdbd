# @package _global_
defaults:
  - override /architecture: timm

dataset:
  name: folder
  _target_: tta.data.unlabelled.folder
  task: ${architecture.task}
  images: null
  predict: null  # Only this many images, the first by name, get predictions or are streamed.
