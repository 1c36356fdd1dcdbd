# Tang et al. (2025), with their settings for ImageNet's variants, and auto's guide for their CLIP.
defaults:
  - shared/names

name: prode
_target_: tta.methods.prode.ProDe
optimizer: ${tuned:prode.optimizer,nesterov}
lr: ${tuned:prode.lr,1.0e-4}
weight_decay: 1.0e-3
epochs: 15
source_weight: 0.1
information_weight: 1.3
label_weight: 0.4
diversity_weight: 0  # From 0.1 to 1 on their other datasets.
