# Any timm classifier. Without a checkpoint it gets a new head and is fine-tuned on the source.
name: timm
family: timm
task: classification
image_size: null  # The model's own.
published_classes: tta.models.adapters.timm_classifier.published_classes
model:
  _target_: tta.models.adapters.timm_classifier.timm_classifier
  name: resnet50.a1_in1k
  imagenet: true
training:
  seed: 0
  epochs: 10
  batch_size: 32
  optimizer: adamw
  lr: 1.0e-4
  weight_decay: 0.05
  warmup: 0.05
  scales: [1, 1]
  batch_statistics: true
