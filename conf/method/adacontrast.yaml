defaults:
  - shared/stream
  - shared/learner

name: adacontrast
_target_: tta.methods.adacontrast.AdaContrast
optimizer: "${family:{default: nesterov, resnet_small: adam}}"
lr: "${family:{default: 2.0e-5, classification: 2.0e-4, resnet_small: 1.0e-3}}"
lr_factors: "${family:{default: {}, resnet: {bottleneck: 10, head: 10}, resnet_small: {}}}"
weight_decay: 1.0e-4
scoring: "${family:{default: after_update, resnet_small: before_update}}"
running_statistics: true
momentum: 0.999
neighbours: 10
bank_size: 16384
warmup_rows: 1024
rows_per_image: 64
