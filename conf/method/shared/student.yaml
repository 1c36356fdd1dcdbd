# @package method
# What test and guided share. Tuned on split=dev; docs/test.md has the measurements.
defaults:
  - alignment

relighting: {strength: 0.5, ramp: [1.04, 1.12]}
frozen: "${family:{default: 0, detr: 0.45}}"
anneal: true
batch_statistics: "${family:{default: false, classification: true}}"
labelling:
  scales: "${family:{default: [1, 1], detr: [1.5, 1.5]}}"
  equalize: "${family:{default: true, classification: false}}"
  balance: "${family:{default: 0.3, drn: 0.5, detr: 0, classification: 1}}"
student:
  epochs: "${family:{default: 5, detr: 4, resnet_small: 16}}"
  lr: "${family:{default: 1.0e-4, drn: 2.0e-4, deformable_detr: 3.0e-5, detr: 2.0e-5, resnet_small: 1.0e-3}}"
  strong: {jitter: 0.2, greyscale: 0, blur: 0}
  flip: true
  scales: "${family:{default: [0.75, 1.25], detr: [1, 1], classification: [1, 1]}}"
  entropy_weight: 0.25
  box_weight: "${family:{default: 0.1, faster_rcnn: 1}}"
  detection_weight: 1
