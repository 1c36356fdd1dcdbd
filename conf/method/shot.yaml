defaults:
  - shared/learner

name: shot
_target_: tta.methods.shot.SHOT
optimizer: "${family:{default: nesterov, resnet_small: adam}}"
lr: "${family:{default: 1.0e-4, classification: 1.0e-3, resnet_small: 1.0e-3}}"
pool_weight_decay: "${family:{default: null, classification: 1.0e-3}}"
pool_lr_factors: "${family:{default: null, resnet: {bottleneck: 10}, resnet_small: null}}"
label_weight: 0.3
confidence: 0.9
epochs: "${family:{default: 3, classification: 15}}"
rows_per_image: 64
