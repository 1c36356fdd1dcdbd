# RobustBench's "Standard" model for CIFAR-10-C.
name: wrn_28_10
family: cifar
task: classification
image_size: 32
model:
  _target_: tta.models.adapters.cifar.wide_resnet
training:
  seed: 0
  epochs: 200
  batch_size: 128
  optimizer: sgd
  lr: 0.1
  weight_decay: 5.0e-4
  scales: [1, 1.4]
  crop: [32, 32]
  batch_statistics: true
