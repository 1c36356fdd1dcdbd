# @package _global_
# pSTarC's comparison without resets.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: cifar100c,domainnet126
      method: source,norm,tent,lame,aad,shot,adacontrast,csfda,pstarc,pstarc_paper,cotta
      protocol: continual
      batch_size: 128
      seed: 0,1,2
