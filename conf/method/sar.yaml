# Niu et al. (2023).
defaults:
  - shared/stream
  - shared/learner

name: sar
_target_: tta.methods.sar.SAR
optimizer: ${tuned:sar.optimizer,sgd}
margin: 0.4
radius: 0.05
reset_below: ${tuned:sar.reset_below,0.2}
# A pattern for layer names: the top of a ResNet, or of a ViT-B.
frozen_layers: "${tuned:sar.frozen_layers,'layer4|blocks[.](9|10|11)[.]|^norm$'}"
