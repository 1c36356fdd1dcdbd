# @package _global_
# TeST's figure 6: segmentation.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: gta2city,synthia2city
      method: ttt,tent,test,finetune
      budget: 64,128,256,512
      seed: 0,1,2
