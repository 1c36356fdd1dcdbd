# Karim et al. (2023).
defaults:
  - shared/stream
  - shared/learner

name: csfda
_target_: tta.methods.csfda.CSFDA
optimizer: ${tuned:csfda.optimizer,nesterov}
lr: ${tuned:csfda.lr,2.0e-4}
lr_factors: "${tuned:csfda.lr_factors,${family:{default: {}, resnet: {bottleneck: 30, head: 30}}}}"
weight_decay: 1.0e-4
momentum: ${tuned:csfda.momentum,0.98}
rows_per_image: 64
