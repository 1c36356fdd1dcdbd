# @package _global_
# TeST's table 2: D-ECE.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: sim10k2city,city2foggy,city2kitti,city2bdd
      architecture: faster_rcnn
      method: ttt,tent,test
      budget: 64
      seed: 0,1,2
