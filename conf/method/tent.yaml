# Tuned on split=dev; docs/results.md lists what was tried.
defaults:
  - norm

name: tent
_target_: tta.methods.tent.Tent
alignment:
  frozen_strength: 0
lr: "${family:{default: 3.0e-6, detr: 3.0e-5}}"
epochs: 1
