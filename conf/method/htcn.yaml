defaults:
  - strong_weak

name: htcn
_target_: tta.methods.htcn.HTCN
gamma: 3
translated_source: null  # Folders of images from CycleGAN, named like their originals.
translated_target: null
