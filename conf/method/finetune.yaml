defaults:
  - norm

name: finetune
_target_: tta.methods.finetune.Finetune
lr: {default: 1.0e-4, detr: 1.0e-5}
epochs: {default: 10, detr: 4}
trained: all
scales: [0.8, 1.2]
