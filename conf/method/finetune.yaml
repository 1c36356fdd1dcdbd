# Tuned on split=dev; docs/results.md lists what was tried.
defaults:
  - shared/alignment

name: finetune
_target_: tta.methods.finetune.Finetune
lr: "${family:{default: 2.0e-4, drn: 1.0e-3, detr: 1.0e-5, resnet_small: 1.0e-3}}"
epochs: "${family:{default: 16, detr: 3, drn: 32}}"
frozen: "${family:{default: 0, detr: 0.45}}"
scales: [0.75, 1.25]
