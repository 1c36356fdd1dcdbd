# @package method
# The usual settings of online methods: ImageNet-C's and DomainNet's, and Adam for CIFAR.
# The values for resnet_small, here and in each method's file, were tuned on PACS with split=dev.
defaults:
  - statistics

optimizer: "${family:{default: nesterov, cifar: adam, resnet_small: adam}}"
lr: "${family:{default: 2.5e-4, cifar: 1.0e-3, resnet_small: 0.018}}"
full_batch: "${family:{default: null, resnet_small: 64}}"  # Smaller batches get a smaller rate.
weight_decay: 0
scoring: before_update  # Or after_update, which takes another pass.
rows_per_image: 256
epochs: 3  # Under the budget protocol.
