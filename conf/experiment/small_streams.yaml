# @package _global_
# pSTarC's comparison, complexity and features, on short streams.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: pacs
      method: norm,tent,shot,adacontrast,csfda,pstarc
      protocol: online
      protocol.length: 256
      batch_size: 64
