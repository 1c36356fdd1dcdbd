# @package _global_
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      budget: 64,128,256,512
