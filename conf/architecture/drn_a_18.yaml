# An ImageNet ResNet-18 dilated to stride 8, for a CPU.
name: drn_a_18
family: drn
task: segmentation
image_size: 176
model:
  _target_: tta.models.adapters.drn.drn
  backbone: {name: resnet18.a1_in1k, imagenet: true}
  mean: [0.485, 0.456, 0.406]
  std: [0.229, 0.224, 0.225]
training:
  seed: 0
  epochs: 14
  batch_size: 4
  optimizer: adamw
  lr: 1.0e-3
  weight_decay: 0.05
  warmup: 0.05
  scales: [0.85, 1.4]
  crop: [240, 176]
  batch_statistics: true
