# @package _global_
# pSTarC's parameters, memory and passes.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: visda
      method: adacontrast,csfda,pstarc,pstarc_paper
      protocol: online
      batch_size: 128
      seed: 0
