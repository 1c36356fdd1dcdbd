# Tuned on split=dev; docs/results.md lists what was tried.
defaults:
  - norm

name: finetune
_target_: tta.methods.finetune.Finetune
alignment:
  frozen_strength: 0
lr: "${family:{default: 1.0e-4, detr: 3.0e-5}}"
epochs: "${family:{default: 8, detr: 3}}"
frozen: "${family:{default: 0, detr: 0.45}}"
scales: [0.75, 1.25]
