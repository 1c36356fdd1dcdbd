# @package method
# Tuned on split=dev; docs/results.md lists what was tried.
alignment:
  strength: "${family:{default: 1.0, drn: 0.4, deformable_detr: 0.4}}"
  frozen_strength: 0
  depth: "${family:{default: 1.0, faster_rcnn: 0.5}}"
  ramp: "${family:{default: [0.1, 0.2], classification: null}}"
