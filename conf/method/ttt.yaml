# Sun et al. (2020).
defaults:
  - shared/alignment
  - shared/statistics

name: ttt
_target_: tta.methods.ttt.TTT
optimizer: sgd
lr: ${tuned:ttt.lr,1.0e-3}
epochs: 3
