# An ImageNet ResNet-18 with a narrow pyramid, for a CPU.
name: faster_rcnn_small
family: faster_rcnn
task: detection
image_size: 352
longest_side: 1333
model:
  _target_: tta.models.adapters.faster_rcnn.faster_rcnn
  backbone: {name: resnet18.a1_in1k, imagenet: true}
  stages: [2, 3, 4]
  channels: 64
  anchor_sizes: [[16, 28], [48, 72], [108, 160], [224, 320]]
  head_width: 256
  proposals: 100
  sampled_proposals: 64
training:
  seed: 0
  epochs: 8
  batch_size: 4
  optimizer: adamw
  lr: 5.0e-4
  weight_decay: 0.05
  warmup: 0.05
  clip: 10
  scales: [0.75, 1.25]
  crop: [480, 352]
  batch_statistics: true
