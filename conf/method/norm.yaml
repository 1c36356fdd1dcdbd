defaults:
  - shared/alignment
  - shared/statistics

name: norm
_target_: tta.methods.norm.Norm
alignment:
  frozen_strength: 0.03
