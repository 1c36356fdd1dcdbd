# This project's own method, with values chosen on the suite's tuning half. See docs/auto.md.
defaults:
  - shared/names

name: auto
_target_: tta.methods.auto.Auto

encoder:  # The guide where names mean nothing, or null.
  name: facebook/dinov2-small
  size: "${family:{default: 364, classification: 224}}"
refinement:
  rounds: "${family:{default: 5, classification: 10}}"
  ridge: 3
  sharpness: 5.5
  prior: "${family:{default: 1, classification: 0.3, segmentation: 2}}"
  balance: ${method.balance}
balance: "${family:{default: 0, segmentation: 0.3}}"
teacher_scales: "${family:{default: [1], detection: [1, 1], detr: [1.5, 1.5]}}"  # Every second view is mirrored.

class_prior: true
rounds: 3  # Of training, at most.
training:
  epochs: 3
  # As a share of the root mean square of each tensor.
  lr: "${family:{default: 2.0e-3, detr: 5.0e-4, deformable_detr: 5.0e-4}}"
  strong: {jitter: 0.2, greyscale: 0, blur: 0}
  flip: true
  scales: "${family:{default: [1, 1], segmentation: [0.75, 1.25]}}"
  entropy_weight: 0
  box_weight: 0.1
  detection_weight: 1
training_batch: "${family:{default: 8, segmentation: 2}}"
labelled_epochs: 10  # On labelled images alone, if there are any.
frozen: "${family:{default: 0, detr: 0.45}}"
