# @package method
# The usual settings of online methods: those for ImageNet-C and DomainNet, and Adam for CIFAR.
defaults:
  - statistics

optimizer: "${tuned:learner.optimizer,${family:{default: nesterov, cifar: adam}}}"
lr: "${tuned:learner.lr,${family:{default: 2.5e-4, cifar: 1.0e-3}}}"
full_batch: ${tuned:learner.full_batch,null}  # Smaller batches get a smaller rate.
weight_decay: 0
scoring: before_update  # Or after_update, which takes another pass.
rows_per_image: 256
epochs: 3  # Under the budget protocol.
