# Any image classifier from transformers, such as a ViT. The checkpoint defines it.
name: transformers_classifier
family: timm
task: classification
image_size: null  # Its image processor's.
model:
  _target_: tta.models.hf.pretrained_only
training: null
