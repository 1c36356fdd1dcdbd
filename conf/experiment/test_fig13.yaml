# @package _global_
# TeST's figure 13: nearest neighbours by the adapted encoder.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: coco_clusters
      architecture: faster_rcnn
      method: test
      budget: 256
      seed: 0
