# @package _global_
# Score against budget and masks, shortened.
features: true
epoch_share: 0.3
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: camvid_masks
      method: ttt,tent,test,finetune
      budget: 8,16,32,62
      seed: 0,1
