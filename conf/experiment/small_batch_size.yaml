# @package _global_
# Batch sizes, on short streams.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: pacs
      method: tent,pstarc
      protocol: online
      protocol.length: 256
      batch_size: 8,16,32,64,128
