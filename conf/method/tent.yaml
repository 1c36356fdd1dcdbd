defaults:
  - norm

name: tent
_target_: tta.methods.tent.Tent
lr: 1.0e-4
epochs: 1
