defaults:
  - shared/stream
  - shared/learner

name: cotta
_target_: tta.methods.cotta.CoTTA
lr: "${family:{default: 1.0e-4, classification: 0.01, cifar: 1.0e-3, resnet_small: 1.0e-3}}"
momentum: "${family:{default: 0.999, resnet_small: 0.9}}"
restore: "${family:{default: 0.001, cifar: 0.01}}"
confidence: "${family:{default: 0.1, cifar: 0.72}}"
views: 32
symmetric: "${family:{default: true, cifar: false}}"
