# @package method
# The usual settings of online methods: ImageNet-C's and DomainNet's, and Adam for CIFAR.
defaults:
  - statistics

optimizer: "${family:{default: nesterov, cifar: adam}}"
lr: "${family:{default: 2.5e-4, cifar: 1.0e-3}}"
weight_decay: 0
scoring: before_update  # Or after_update, which takes another pass.
rows_per_image: 256
epochs: 3  # Under the budget protocol.
