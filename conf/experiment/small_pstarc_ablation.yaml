# @package _global_
# pSTarC's loss terms, on short streams.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: pacs
      method: pstarc
      +method: "{augmentation:true},{augmentation:false},{attraction:false},{dispersion:false}"
      protocol: online
      protocol.length: 256
      batch_size: 64
