# Yang et al. (2022).
defaults:
  - shared/learner

name: aad
_target_: tta.methods.aad.AaD
optimizer: ${tuned:aad.optimizer,nesterov}
lr: ${tuned:aad.lr,1.0e-4}
lr_factors: "${tuned:aad.lr_factors,${family:{default: {}, resnet: {bottleneck: 10, head: 10}}}}"
weight_decay: 1.0e-3
neighbours: 5
dispersion_weight: null  # null is classes / (rows - 1). The paper has 1, with a decay of 5 on VisDA.
dispersion_decay: 0
bank_size: ${tuned:aad.bank_size,2048}
epochs: ${tuned:aad.epochs,15}
rows_per_image: 64
