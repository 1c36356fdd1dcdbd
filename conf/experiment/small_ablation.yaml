# @package _global_
# TeST's ablations, shortened.
features: true
epoch_share: 0.3
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: camvid_boxes
      method: test
      method.ablation: no_stage1,only_classes,teacher
      budget: 8,32
