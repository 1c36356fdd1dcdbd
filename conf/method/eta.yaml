# Niu et al. (2022).
defaults:
  - shared/stream
  - shared/learner

name: eta
_target_: tta.methods.eta.ETA
margin: 0.4
redundancy: null  # null is 1.3 / sqrt(classes), near each published value.
