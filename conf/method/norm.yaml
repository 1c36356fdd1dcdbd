# Schneider et al. (2020).
defaults:
  - shared/alignment
  - shared/statistics

name: norm
_target_: tta.methods.norm.Norm
alignment:
  frozen_strength: ${tuned:norm.frozen_strength,0}
