# @package _global_
# pSTarC's comparison on Office-Home.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: officehome
      dataset.source: art,clipart,product,real_world
      method: source,norm,tent,lame,aad,shot,adacontrast,csfda,pstarc,pstarc_paper
      protocol: online
      batch_size: 128
      seed: 0,1,2
