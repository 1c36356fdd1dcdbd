# Marsden et al. (2024).
defaults:
  - shared/stream
  - shared/learner

name: roid
_target_: tta.methods.roid.ROID
source_momentum: 0.99
prior_correction: ${tuned:roid.prior_correction,true}
