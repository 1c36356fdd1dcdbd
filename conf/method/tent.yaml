# Tuned on split=dev; docs/results.md lists what was tried.
defaults:
  - norm

name: tent
_target_: tta.methods.tent.Tent
alignment:
  strength: "${family:{default: 1.0, drn: 0.4, detr: 0}}"
lr: 1.0e-4
epochs: 1
