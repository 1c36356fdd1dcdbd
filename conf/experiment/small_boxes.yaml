# @package _global_
# Score against budget, calibration, boxes and retrieval, shortened.
features: true
epoch_share: 0.3
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: camvid_boxes
      method: ttt,tent,shot,test,finetune
      budget: 8,16,32,62
      seed: 0,1
