defaults:
  - shared/stream
  - shared/learner

name: rotta
_target_: tta.methods.rotta.RoTTA
optimizer: adam
lr: "${family:{default: 1.0e-3, resnet_small: 0.018}}"
batch_share: "${family:{default: 0.05, resnet_small: 0.9}}"
momentum: "${family:{default: 0.999, resnet_small: 0.9}}"
memory_size: "${family:{default: 8, classification: 64}}"
