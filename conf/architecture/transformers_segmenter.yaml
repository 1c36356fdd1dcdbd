# Any semantic segmenter from transformers, such as a SegFormer. The checkpoint defines it.
name: transformers_segmenter
family: transformers
task: segmentation
image_size: null  # Its image processor's.
model:
  _target_: tta.models.adapters.transformers_models.pretrained_only
training: null
