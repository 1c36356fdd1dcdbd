# Tuned on split=dev; docs/results.md lists what was tried.
defaults:
  - shared/alignment
  - shared/learner

name: tent
_target_: tta.methods.tent.Tent
optimizer: "${family:{default: adam, timm: nesterov, resnet: nesterov, resnet_small: adam}}"
lr: "${family:{default: 3.0e-6, detr: 3.0e-5, classification: 2.5e-4, cifar: 1.0e-3, resnet_small: 0.012}}"
pool_lr: "${family:{default: null, resnet_small: 2.0e-4}}"
epochs: 1
