# Any Faster R-CNN config of detectron2. Training takes this recipe, and not the config's solver.
name: detectron2
family: faster_rcnn
task: detection
image_size: null  # The config's own.
published_classes: tta.models.adapters.detectron.published_classes
model:
  _target_: tta.models.adapters.detectron.detectron2
  config: COCO-Detection/faster_rcnn_R_50_FPN_1x.yaml  # A model-zoo name, or a file.
  overrides: {}  # Such as {MODEL: {ROI_HEADS: {NMS_THRESH_TEST: 0.3}}}.
  imagenet: auto  # The timm ResNet that source training starts from; null for none.
training:
  seed: 0
  epochs: 12
  batch_size: 4
  images_per_pass: 2
  optimizer: sgd
  lr: 5.0e-3
  weight_decay: 1.0e-4
  drops: [0.667, 0.889]
  clip: 10
  lr_factors: {stem: 0, res2: 0}
  scales: [0.8, 1]
  batch_statistics: false
