# An FCN on an ImageNet ResNet-18 at stride 16, for a CPU.
defaults:
  - mmseg

name: mmseg_small
image_size: 176
model:
  config: fcn_r18b-d8_4xb2-80k_cityscapes-512x1024
  overrides:
    model:
      backbone: {strides: [1, 2, 2, 1], dilations: [1, 1, 1, 2]}
      decode_head:
        in_index: [1, 3]
        in_channels: [128, 512]
        input_transform: resize_concat
        kernel_size: 1
      auxiliary_head: null
training:
  epochs: 14
  batch_size: 4
  optimizer: adamw
  lr: 1.0e-3
  weight_decay: 0.05
  warmup: 0.05
  scales: [0.85, 1.4]
  crop: [240, 176]
