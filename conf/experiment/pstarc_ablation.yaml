# @package _global_
# pSTarC's loss terms.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: visda,domainnet126
      method: pstarc_paper
      +method: "{augmentation:true},{augmentation:false},{attraction:false},{dispersion:false}"
      protocol: online
      batch_size: 128
      seed: 0,1,2
