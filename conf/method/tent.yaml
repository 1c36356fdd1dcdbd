# Tuned on split=dev; docs/results.md lists what was tried.
defaults:
  - norm

name: tent
_target_: tta.methods.tent.Tent
alignment:
  frozen_strength: 0
lr: 1.0e-4
epochs: 1
