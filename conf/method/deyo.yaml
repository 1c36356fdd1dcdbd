# Lee et al. (2024).
defaults:
  - shared/stream
  - shared/learner

name: deyo
_target_: tta.methods.deyo.DeYO
margin: 0.5
min_drop: 0.2
patches: 4
# A pattern for layer names: the top of a ResNet, or of a ViT-B.
frozen_layers: "${tuned:deyo.frozen_layers,'layer4|blocks[.](9|10|11)[.]|^norm$'}"
