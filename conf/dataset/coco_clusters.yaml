# @package _global_
defaults:
  - override /architecture: faster_rcnn

dataset:
  name: coco_clusters
  _target_: tta.data.benchmarks.coco.coco_clusters
  root: ${data_root}/coco
  task: detection
  part: train2017
  clusters: 5  # The paper has 5 and 10.
  held_out: 0  # Clusters are numbered from the largest.
  encoder: resnet101.tv_in1k
  assignment: null  # The clusters.json of an earlier run.
  pool_size: 1024
