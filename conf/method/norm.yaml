name: norm
_target_: tta.methods.norm.Norm
alignment:
  strength: {default: 0.5, detr: 0.1}
  depth: 1.0
  ramp: {default: [0.06, 0.2], detr: null}
