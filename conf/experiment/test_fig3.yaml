# @package _global_
# TeST's figure 3: driving benchmarks with Deformable DETR.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: sim10k2city,city2foggy,city2kitti,city2bdd
      architecture: deformable_detr
      method: ttt,tent,shot,test,finetune,strong_weak,htcn
      budget: 64,128,256,512
      seed: 0,1,2
