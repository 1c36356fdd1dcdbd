# @package _global_
defaults:
  - override /architecture: faster_rcnn

dataset:
  name: label_studio
  _target_: tta.data.custom.custom_data
  format: label_studio
  task: detection  # Or segmentation, or classification.
  images: null
  labels: null  # The JSON file; null takes the only one among the images.
  annotator: null  # The id of the user whose annotations count.
  splits: null  # Such as [valid,test], of an export that has a folder for each split.
  classes: null  # A list, a map from id to name, or a file of names.
  drop: null  # Classes in the labels that are not to count.
  source_images: null  # With source_labels, to train a source model on.
  source_labels: null
  pool_size: 1024  # At most half of the images; the others are scored.
  stream: all  # scored keeps the pool, which is the dev split, out of a stream.
