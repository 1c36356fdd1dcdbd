# Any semantic segmenter from transformers, such as a SegFormer. The checkpoint defines it.
name: transformers_segmenter
family: drn
task: segmentation
image_size: null  # Its image processor's.
model:
  _target_: tta.models.hf.pretrained_only
training: null
