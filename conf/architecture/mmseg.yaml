# Any encoder-decoder config of mmsegmentation. Training takes this recipe, and not the config's.
name: mmseg
family: mmseg
task: segmentation
image_size: null  # The config's own.
model:
  _target_: tta.models.adapters.mmsegmentation.mmsegmentation
  config: deeplabv3plus_r50b-d8_4xb2-80k_cityscapes-512x1024  # A shipped config's name, or a file.
  overrides: {}  # Such as {model: {test_cfg: {mode: whole}}}.
  imagenet: auto  # The timm ResNet that source training starts from; null for none.
training:
  seed: 0
  epochs: 108
  batch_size: 8
  images_per_pass: 4
  optimizer: sgd
  lr: 0.01
  weight_decay: 5.0e-4
  scales: [0.5, 2]
  crop: [1024, 512]
  batch_statistics: true
