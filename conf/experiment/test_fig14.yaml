# @package _global_
# TeST's figure 14: nearest neighbours by the adapted encoder.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: coco_clusters
      architecture: deformable_detr
      method: test
      budget: 256
      seed: 0
