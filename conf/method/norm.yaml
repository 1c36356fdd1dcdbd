# Tuned on split=dev; docs/results.md lists what was tried.
name: norm
_target_: tta.methods.norm.Norm
alignment:
  strength: "${family:{default: 1.0, drn: 0.4, detr: 0.1}}"
  depth: "${family:{default: 0.5, drn: 1.0, detr: 0.25}}"
  # A COCO detector's stored statistics predate its training, so they measure no shift.
  ramp: "${family:{default: [0.1, 0.2], detr: null}}"
