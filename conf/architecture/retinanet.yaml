# ResNet-50 with a feature pyramid, as in torchvision. The recipe is the shortest of Lin et al.
# (2017): twelve epochs, with the rate falling after eight and after eleven.
name: retinanet
family: retinanet
task: detection
image_size: 800
longest_side: 1333
model:
  _target_: tta.models.adapters.retinanet.retinanet
  backbone: {name: resnet50.tv_in1k, imagenet: true}
  stages: [2, 3, 4]
  channels: 256
  anchor_sizes: [[32, 40, 50], [64, 80, 101], [128, 161, 203], [256, 322, 406], [512, 645, 812]]
  min_score: 0.05
training:
  seed: 0
  epochs: 12
  batch_size: 16
  images_per_pass: 2
  optimizer: sgd
  lr: 1.0e-2
  weight_decay: 1.0e-4
  drops: [0.667, 0.889]
  clip: 10
  lr_factors: {body.conv1: 0, body.layer1: 0}
  scales: [1, 1]
  batch_statistics: false
