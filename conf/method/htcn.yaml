# The losses' weights are those of Chen et al. (2020). The rates are as in strong_weak.yaml.
defaults:
  - strong_weak

name: htcn
_target_: tta.methods.htcn.HTCN
lr: ${tuned:htcn.lr,2.0e-5}
weight: ${tuned:htcn.weight,1}
gamma: 3
translated_source: null  # Folders of images from CycleGAN, named like their originals.
translated_target: null
