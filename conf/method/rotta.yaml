defaults:
  - shared/stream
  - shared/learner

name: rotta
_target_: tta.methods.rotta.RoTTA
optimizer: adam
lr: 1.0e-3
batch_share: 0.05
momentum: 0.999
memory_size: "${family:{default: 8, classification: 64}}"
