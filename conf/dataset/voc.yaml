# @package _global_
defaults:
  - override /architecture: faster_rcnn

dataset:
  name: voc
  _target_: tta.data.custom.custom_data
  format: voc
  task: detection
  images: null
  labels: null  # A folder; null looks among the images, then in ../Annotations.
  splits: null  # Such as [valid,test], of an export that has a folder for each split.
  classes: null  # A list, a map from id to name, or a file of names.
  drop: null  # Classes in the labels that are not to count.
  source_images: null  # With source_labels, to train a source model on.
  source_labels: null
  pool_size: 1024  # At most half of the images; the others are scored.
  stream: all  # scored keeps the pool, which is the dev split, out of a stream.
