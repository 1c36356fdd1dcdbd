# ResNet-50 with a feature pyramid, as in torchvision. The schedule is that of Ren et al. (2015):
# on Cityscapes, 80,000 steps of one image, with the last quarter at a tenth of the rate.
name: faster_rcnn
family: faster_rcnn
task: detection
image_size: 600
longest_side: 1333
model:
  _target_: tta.models.adapters.faster_rcnn.faster_rcnn
  backbone: {name: resnet50.a1_in1k, imagenet: true}
  stages: [1, 2, 3, 4]
  channels: 256
  anchor_sizes: [[32], [64], [128], [256], [512]]
  head_width: 1024
  proposals: 300
  sampled_proposals: 512
training:
  seed: 0
  epochs: 27
  batch_size: 1
  optimizer: sgd
  lr: 1.0e-3
  weight_decay: 5.0e-4
  drops: [0.75]
  clip: 10
  lr_factors: {body.conv1: 0, body.layer1: 0}
  scales: [1, 1]
  batch_statistics: false
