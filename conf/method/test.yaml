# Tuned on split=dev. docs/test.md explains each option, with the measurement behind it.
defaults:
  - shared/student

name: test
_target_: tta.methods.test.TeST
ablation: null  # no_stage1, only_classes or teacher
teacher:
  epochs: 2
  lr: "${family:{default: 5.0e-5, detr: 3.0e-6}}"
  strong: {jitter: 0.2, greyscale: 0, blur: 0}
