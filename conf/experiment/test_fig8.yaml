# @package _global_
# TeST's figure 8: ablations.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: city2bdd
      architecture: faster_rcnn
      method: test
      method.ablation: null,no_stage1,only_classes,teacher
      budget: 64,128,256,512
      seed: 0,1,2
