# @package _global_
# TeST's figure 7: no shift.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: city2city
      architecture: faster_rcnn,deformable_detr
      method: ttt,tent,shot,test
      budget: 64,128,256,512
      seed: 0,1,2
