defaults:
  - shared/learner

name: aad
_target_: tta.methods.aad.AaD
optimizer: "${family:{default: nesterov, resnet_small: adam}}"
lr: "${family:{default: 2.0e-5, classification: 1.0e-4, resnet_small: 3.0e-4}}"
lr_factors: "${family:{default: {}, resnet: {bottleneck: 10, head: 10}, resnet_small: {}}}"
weight_decay: 1.0e-3
neighbours: 5
dispersion_weight: null  # null is classes / (rows - 1). The paper has 1, with a decay of 5 on VisDA.
dispersion_decay: 0
bank_size: "${family:{default: 2048, resnet_small: 256}}"
epochs: "${family:{default: 3, classification: 15}}"
rows_per_image: 64
