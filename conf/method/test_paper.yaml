# The settings printed in section 5.1 of the paper. docs/test.md says how its gaps are filled.
name: test_paper
_target_: tta.methods.test.TeST
ablation: null  # no_stage1, only_classes or teacher
alignment:
  strength: 0
relighting: null
frozen: 0
anneal: false
cap_confidence: false
judged: false
batch_statistics: "${family:{default: false, segmentation: true}}"  # As each one's own paper trains it.
teacher:
  strong: null
  epochs: 10
  lr: 3.0e-4
labelling:
  scales: [1]
  equalize: false
  balance: 0
student:
  epochs: 10
  lr: 3.0e-4
  strong: {jitter: 0, greyscale: 0, blur: 0}
  flip: false
  scales: [1, 1]
  entropy_weight: 0.25
  box_weight: 1
  detection_weight: 0
