# @package _global_
defaults:
  - override /architecture: timm
  - override /method: auto

dataset:
  name: folder
  _target_: tta.data.unlabelled.folder
  task: ${architecture.task}
  images: null
  classes: null  # Only these of the model's classes are ever to be predicted.
  predict: null  # Only this many images, the first by name, get predictions or are streamed.
