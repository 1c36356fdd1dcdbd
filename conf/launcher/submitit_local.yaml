# @package _global_
# The Slurm launcher's machinery on this machine, with all jobs at once.
defaults:
  - override /hydra/launcher: submitit_local

hydra:
  mode: MULTIRUN
