# Wang et al. (2022): the settings for ImageNet-C, and for CIFAR.
defaults:
  - shared/stream
  - shared/learner

name: cotta
_target_: tta.methods.cotta.CoTTA
lr: "${tuned:cotta.lr,${family:{default: 0.01, cifar: 1.0e-3}}}"
momentum: ${tuned:cotta.momentum,0.999}
restore: "${family:{default: 0.001, cifar: 0.01}}"
confidence: "${family:{default: 0.1, cifar: 0.72}}"
views: 32
symmetric: "${family:{default: true, cifar: false}}"
