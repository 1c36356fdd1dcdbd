# @package _global_
# pSTarC's comparison, on the sets with one source.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: visda,cifar100c
      method: source,norm,tent,lame,aad,shot,adacontrast,csfda,pstarc,pstarc_paper
      protocol: online
      batch_size: 128
      seed: 0,1,2
