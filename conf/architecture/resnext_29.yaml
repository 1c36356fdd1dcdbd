# The network of RobustBench's "Hendrycks2020AugMix_ResNeXt". This recipe has no AugMix.
defaults:
  - wrn_28_10

name: resnext_29
model:
  _target_: tta.models.adapters.cifar.resnext
