defaults:
  - shared/stream

name: t3a
_target_: tta.methods.t3a.T3A
supports: "${family:{default: 100, resnet_small: 1000}}"
batch_share: "${family:{default: 0, resnet_small: 1}}"
rows_per_image: 256
epochs: 1
