# The source model of SHOT and pSTarC, with a recipe after SHOT's (Liang et al., 2020).
name: resnet
family: resnet
task: classification
image_size: 224
model:
  _target_: tta.models.adapters.resnet.resnet
  backbone: {name: resnet50.tv_in1k, imagenet: true}
  bottleneck: 256
  crop_share: 0.875  # Resize to 256x256, and cut out 224x224.
training:
  seed: 0
  epochs: 20
  batch_size: 64
  optimizer: sgd
  lr: 0.01
  weight_decay: 1.0e-3
  lr_factors: {trunk: 0.1}
  scales: [1, 1.2]
  crop: [224, 224]
  batch_statistics: true
