defaults:
  - shared/stream
  - shared/learner

name: sar
_target_: tta.methods.sar.SAR
optimizer: "${family:{default: sgd, resnet_small: adam}}"
margin: 0.4
radius: 0.05
reset_below: "${family:{default: 0, classification: 0.2, resnet_small: 0}}"
# A pattern for layer names: the top of a ResNet, or of a ViT-B.
frozen_layers: "${family:{default: 'layer4|blocks[.](9|10|11)[.]|^norm$', resnet_small: null}}"
