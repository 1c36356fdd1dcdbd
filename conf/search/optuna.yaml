# @package _global_
# Give ranges on the command line, such as 'method.lr=tag(log,interval(1e-5,1e-2))'.
defaults:
  - override /hydra/sweeper: optuna

split: dev
tuning: true
hydra:
  mode: MULTIRUN
  sweeper:
    direction: maximize
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0  # A repeated search proposes the same trials, and finds them finished.
