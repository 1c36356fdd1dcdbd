# TeST with the departures in docs/test.md. test_paper.yaml has the paper's values.
defaults:
  - shared/student

name: test
_target_: tta.methods.test.TeST
ablation: null  # no_stage1, only_classes or teacher

teacher:
  epochs: 2
  lr: ${tuned:teacher.lr,5.0e-5}
  strong: {jitter: 0.2, greyscale: 0, blur: 0}
