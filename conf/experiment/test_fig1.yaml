# @package _global_
# TeST's figure 1: boxes before and after.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: city2bdd,coco_clusters
      architecture: faster_rcnn
      method: test
      budget: 256
      seed: 0
