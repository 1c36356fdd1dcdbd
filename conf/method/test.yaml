defaults:
  - norm

name: test
_target_: tta.methods.test.TeST
ablation: null  # no_stage1, only_classes or teacher
anneal: true
batch_statistics: false
teacher:
  anchored: true
  epochs: {default: 3, detr: 2}
  lr: {default: 5.0e-5, detr: 1.0e-5}
labelling:
  scales: [1, 1]
  flip: true
  balance: 0
student:
  epochs: {default: 5, detr: 3}
  lr: {default: 1.0e-4, detr: 1.0e-5}
  trained: {default: all, detr: encoder}
  augmentation: photometric
  flip: true
  scales: [1, 1]
  entropy_weight: 0.25
  box_weight: 1
  proposal_weight: 1
