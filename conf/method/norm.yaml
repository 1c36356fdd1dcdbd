# Tuned on split=dev; docs/results.md lists what was tried.
name: norm
_target_: tta.methods.norm.Norm
alignment:
  strength: "${family:{default: 1.0, drn: 0.4}}"
  frozen_strength: "${family:{default: 0.1, detr: 0.3}}"
  depth: "${family:{default: 0.5, drn: 1.0, detr: 0.05}}"
  ramp: [0.1, 0.2]
