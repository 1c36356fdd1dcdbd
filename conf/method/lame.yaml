# Boudiaf et al. (2022).
defaults:
  - shared/stream

name: lame
_target_: tta.methods.lame.LAME
neighbours: ${tuned:lame.neighbours,5}
batch_share: ${tuned:lame.batch_share,0}
rows_per_image: 256
