# Tuned on split=dev; docs/results.md lists what was tried.
name: norm
_target_: tta.methods.norm.Norm
alignment:
  strength: "${family:{default: 1.0, drn: 0.4, deformable_detr: 0.4}}"
  frozen_strength: 0.1
  depth: "${family:{default: 0.5, drn: 1.0, deformable_detr: 1.0, detr: 0.05}}"
  ramp: [0.1, 0.2]
