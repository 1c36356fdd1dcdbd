# Any image classifier from transformers, such as a ViT. The checkpoint defines it.
name: transformers_classifier
family: transformers
task: classification
image_size: null  # Its image processor's.
model:
  _target_: tta.models.adapters.transformers_models.pretrained_only
training: null
