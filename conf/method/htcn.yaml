defaults:
  - strong_weak

name: htcn
_target_: tta.methods.htcn.HTCN
lr: "${family:{default: 2.0e-5, faster_rcnn_small: 1.0e-4, faster_rcnn_tiny: 1.0e-4}}"
weight: "${family:{default: 1, faster_rcnn_small: 0.1}}"
gamma: 3
translated_source: null  # Folders of images from CycleGAN, named like their originals.
translated_target: null
