# @package _global_
# TeST's figure 11: boxes before and after, on randomly drawn images.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: city2bdd
      architecture: deformable_detr
      method: test
      budget: 256
      seed: 0
