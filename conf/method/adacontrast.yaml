# Chen et al. (2022), in its online form.
defaults:
  - shared/stream
  - shared/learner

name: adacontrast
_target_: tta.methods.adacontrast.AdaContrast
optimizer: ${tuned:adacontrast.optimizer,nesterov}
lr: ${tuned:adacontrast.lr,2.0e-4}
lr_factors: "${tuned:adacontrast.lr_factors,${family:{default: {}, resnet: {bottleneck: 10, head: 10}}}}"
weight_decay: 1.0e-4
scoring: ${tuned:adacontrast.scoring,after_update}
running_statistics: true
momentum: 0.999
neighbours: 10
bank_size: 16384
warmup_rows: 1024
rows_per_image: 64
