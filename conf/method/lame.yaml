defaults:
  - shared/stream

name: lame
_target_: tta.methods.lame.LAME
neighbours: "${family:{default: 5, resnet_small: 2}}"
batch_share: "${family:{default: 0, resnet_small: 1}}"
rows_per_image: 256
