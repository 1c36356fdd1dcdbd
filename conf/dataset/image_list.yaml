# @package _global_
defaults:
  - override /architecture: timm

dataset:
  name: image_list
  _target_: tta.data.custom.custom_data
  format: image_list
  task: classification
  images: null
  labels: null  # A CSV file, or `path label` lines; null takes the CSV file among the images.
  image_column: null  # Its header, or its position from 1.
  label_column: null
  splits: null  # Such as [valid,test], of an export that has a folder for each split.
  classes: null  # A list, a map from id to name, or a file of names.
  drop: null  # Classes in the labels that are not to count.
  source_images: null  # With source_labels, to train a source model on.
  source_labels: null
  pool_size: 1024  # At most half of the images; the others are scored.
  stream: all  # scored keeps the pool, which is the dev split, out of a stream.
