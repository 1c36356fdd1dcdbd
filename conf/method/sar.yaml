defaults:
  - shared/stream
  - shared/learner

name: sar
_target_: tta.methods.sar.SAR
optimizer: sgd
margin: 0.4
radius: 0.05
reset_below: "${family:{default: 0, classification: 0.2}}"
frozen_layers: 'layer4|blocks\.(9|10|11)\.|^norm\b'  # The top of a ResNet or of a ViT-B.
