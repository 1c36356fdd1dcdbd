# Iwasawa and Matsuo (2021).
defaults:
  - shared/stream

name: t3a
_target_: tta.methods.t3a.T3A
supports: ${tuned:t3a.supports,100}
batch_share: ${tuned:t3a.batch_share,0}
rows_per_image: 256
epochs: 1
