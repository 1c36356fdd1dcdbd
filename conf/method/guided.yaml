# Tuned on split=dev. docs/guided.md explains each option, with the measurement behind it.
defaults:
  - shared/student
  - shared/statistics

name: guided
_target_: tta.methods.guided.Guided
guide:
  name: facebook/dinov2-small
  size: "${family:{default: 364, classification: 224}}"
refinement:
  rounds: "${family:{default: 5, classification: 10}}"
  ridge: 3
  sharpness: 5.5
  prior: "${family:{default: 1, classification: 0.3}}"
  balance: "${family:{default: 0, drn: 0.3}}"
labelling:
  balance: "${family:{default: 0.3, detr: 0, classification: 1}}"
student:
  epochs: "${family:{default: 7, detr: 4, resnet_small: 16}}"
  lr: "${family:{default: 1.0e-4, drn: 5.0e-4, deformable_detr: 3.0e-5, detr: 2.0e-5, resnet_small: 2.0e-3}}"
  scales: "${family:{default: [0.75, 1.25], detr: [1, 1]}}"
stream:
  lr: "${family:{default: 1.0e-5, resnet_small: 5.0e-4}}"
  full_batch: "${family:{default: 4, classification: 64}}"
  bank: "${family:{default: 16384, classification: 2048}}"
