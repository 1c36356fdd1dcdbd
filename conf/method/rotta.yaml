# Yuan et al. (2023).
defaults:
  - shared/stream
  - shared/learner

name: rotta
_target_: tta.methods.rotta.RoTTA
optimizer: adam
lr: ${tuned:rotta.lr,1.0e-3}
batch_share: ${tuned:rotta.batch_share,0.05}
momentum: ${tuned:rotta.momentum,0.999}
memory_size: ${tuned:rotta.memory_size,64}
