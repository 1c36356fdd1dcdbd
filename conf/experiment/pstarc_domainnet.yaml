# @package _global_
# pSTarC's comparison on DomainNet-126. The paper has seven of these twelve shifts.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: domainnet126
      dataset.source: real,clipart,painting,sketch
      method: source,norm,tent,lame,aad,shot,adacontrast,csfda,pstarc,pstarc_paper
      protocol: online
      batch_size: 128
      seed: 0,1,2
