defaults:
  - shared/stream
  - shared/learner

name: csfda
_target_: tta.methods.csfda.CSFDA
optimizer: "${family:{default: nesterov, resnet_small: adam}}"
lr: "${family:{default: 2.0e-5, classification: 2.0e-4, resnet_small: 3.0e-4}}"
lr_factors: "${family:{default: {}, resnet: {bottleneck: 30, head: 30}, resnet_small: {}}}"
weight_decay: 1.0e-4
momentum: "${family:{default: 0.98, resnet_small: 0.5}}"
rows_per_image: 64
