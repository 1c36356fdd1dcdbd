# @package _global_
# Jobs side by side on this machine. Unless OMP_NUM_THREADS is set, they share its cores evenly.
defaults:
  - override /hydra/launcher: joblib

hydra:
  mode: MULTIRUN
  launcher:
    n_jobs: 2
    batch_size: 1
