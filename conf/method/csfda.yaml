defaults:
  - shared/stream
  - shared/learner

name: csfda
_target_: tta.methods.csfda.CSFDA
optimizer: nesterov
lr: "${family:{default: 2.0e-5, classification: 2.0e-4}}"
lr_factors: "${family:{default: {}, resnet: {bottleneck: 30, head: 30}}}"
weight_decay: 1.0e-4
momentum: 0.98
rows_per_image: 64
