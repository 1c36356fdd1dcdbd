# @package _global_
# TeST's figure 10: boxes before and after, on randomly drawn images.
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
