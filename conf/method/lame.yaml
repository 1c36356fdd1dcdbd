defaults:
  - shared/stream

name: lame
_target_: tta.methods.lame.LAME
neighbours: 5
batch_share: 0
rows_per_image: 256
