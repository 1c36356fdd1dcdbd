# @package _global_
# pSTarC's batch sizes.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: domainnet126
      method: tent,adacontrast,pstarc_paper
      protocol: online
      batch_size: 8,16,32,64,128
      seed: 0,1,2
