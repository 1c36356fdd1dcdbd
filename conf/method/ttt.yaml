# Tuned on split=dev; docs/results.md lists what was tried.
defaults:
  - shared/alignment
  - shared/statistics

name: ttt
_target_: tta.methods.ttt.TTT
optimizer: sgd
lr: "${family:{default: 1.0e-5, drn: 1.0e-6, classification: 1.0e-3}}"
epochs: 3
