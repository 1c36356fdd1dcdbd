# @package _global_
# TeST's table 1: the number of images in each benchmark.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: sim10k2city,city2foggy,city2kitti,city2bdd,coco_clusters,gta2city,synthia2city
      method: source
      budget: 64
      seed: 0
