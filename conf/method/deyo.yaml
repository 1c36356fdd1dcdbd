defaults:
  - shared/stream
  - shared/learner

name: deyo
_target_: tta.methods.deyo.DeYO
margin: 0.5
min_drop: 0.2
patches: 4
frozen_layers: 'layer4|blocks\.(9|10|11)\.|^norm\b'  # The top of a ResNet or of a ViT-B.
