# @package _global_
# pSTarC's pseudo-source features.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: visda
      method: pstarc
      protocol: online
      batch_size: 128
      seed: 0
