# Tuned on split=dev. docs/test.md explains each option, with the measurement behind it.
defaults:
  - shared/alignment

name: test
_target_: tta.methods.test.TeST
ablation: null  # no_stage1, only_classes or teacher
frozen: "${family:{default: 0, detr: 0.45}}"
anneal: true
batch_statistics: "${family:{default: false, classification: true}}"
teacher:
  epochs: 2
  lr: "${family:{default: 5.0e-5, detr: 3.0e-6}}"
  strong: {jitter: 0.2, greyscale: 0, blur: 0}
labelling:
  scales: "${family:{default: [1, 1], detr: [1.5, 1.5]}}"
  equalize: "${family:{default: true, classification: false}}"
  balance: "${family:{default: 0.3, drn: 0.5, detr: 0, classification: 1}}"
student:
  epochs: "${family:{default: 5, detr: 4}}"
  lr: "${family:{default: 1.0e-4, drn: 2.0e-4, deformable_detr: 3.0e-5, detr: 2.0e-5}}"
  unshifted_lr: 0.01
  strong: {jitter: 0.2, greyscale: 0, blur: 0}
  flip: true
  scales: "${family:{default: [0.75, 1.25], detr: [1, 1], classification: [1, 1]}}"
  entropy_weight: 0.25
  box_weight: "${family:{default: 0.1, faster_rcnn: 1}}"
  detection_weight: 1
