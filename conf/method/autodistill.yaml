# finetune's values, with auto's guide in the place of labels.
defaults:
  - finetune
  - shared/names

name: autodistill
_target_: tta.methods.autodistill.Autodistill
confidence: 0.1  # transformers' default for OWL-ViT.
