# The settings printed in section 5.1 of the paper. docs/test.md says how its gaps are filled.
name: test_paper
_target_: tta.methods.test.TeST
ablation: null  # no_stage1, only_classes or teacher
alignment:
  strength: 0
anneal: false
batch_statistics: {default: false, drn: true}  # As each architecture's paper trains it.
teacher:
  anchored: false
  epochs: 10
  lr: 3.0e-4
labelling:
  scales: [1]
  flip: false
  balance: 0
student:
  epochs: 10
  lr: 3.0e-4
  trained: all
  augmentation: none
  flip: false
  scales: [1, 1]
  entropy_weight: 0.25
  box_weight: 1
  proposal_weight: 0
