# @package _global_
# Optuna searches width, depth and learning rate. Needs: pip install '.[optuna]'
defaults:
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    direction: minimize
    n_trials: 24
    n_jobs: 4 # trials proposed at a time
    max_failure_rate: 1.0
    sampler:
      seed: 0 # the same trials again, so that a repeated search finds its runs in the store
    params:
      width: int(interval(8, 64))
      depth: int(interval(1, 6))
      lr: tag(log, interval(1e-4, 3e-2))
      seed: 0,1,2 # not searched: a trial's score is the median over these
