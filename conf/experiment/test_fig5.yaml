# @package _global_
# TeST's figure 5: COCO's clusters.
features: true
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: coco_clusters
      architecture: faster_rcnn,deformable_detr
      method: ttt,tent,shot,test,finetune,strong_weak,htcn
      dataset.clusters: 5,10
      budget: 64,128,256,512
      seed: 0,1,2
