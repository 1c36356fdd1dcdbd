# @package _global_
# The methods that use source data.
features: true
epoch_share: 0.3
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: camvid_boxes
      method: strong_weak,htcn
