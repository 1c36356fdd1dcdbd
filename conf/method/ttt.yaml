defaults:
  - shared/alignment
  - shared/statistics

name: ttt
_target_: tta.methods.ttt.TTT
optimizer: sgd
lr: 1.0e-4
epochs: 3
