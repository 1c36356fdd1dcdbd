# Wang et al. (2021): SGD for ImageNet-C, and Adam for CIFAR.
defaults:
  - shared/alignment
  - shared/learner

name: tent
_target_: tta.methods.tent.Tent
optimizer: "${tuned:tent.optimizer,${family:{default: nesterov, cifar: adam}}}"
lr: "${tuned:tent.lr,${family:{default: 2.5e-4, cifar: 1.0e-3}}}"
pool_lr: ${tuned:tent.pool_lr,null}
epochs: 1
