# Liang et al. (2020).
defaults:
  - shared/learner

name: shot
_target_: tta.methods.shot.SHOT
optimizer: ${tuned:shot.optimizer,nesterov}
lr: ${tuned:shot.lr,1.0e-3}
pool_weight_decay: ${tuned:shot.pool_weight_decay,1.0e-3}
pool_lr_factors: "${tuned:shot.pool_lr_factors,${family:{default: null, resnet: {bottleneck: 10}}}}"
label_weight: 0.3
confidence: 0.9
epochs: ${tuned:shot.epochs,15}
rows_per_image: 64
