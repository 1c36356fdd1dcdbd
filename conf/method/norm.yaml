# Tuned on split=dev; docs/results.md lists what was tried.
name: norm
_target_: tta.methods.norm.Norm
alignment:
  strength: "${family:{default: 1.0, drn: 0.4, deformable_detr: 0.4}}"
  frozen_strength: 0.03
  depth: "${family:{default: 1.0, faster_rcnn: 0.5}}"
  ramp: [0.1, 0.2]
