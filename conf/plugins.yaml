# Hydra's own settings. In config.yaml, these overrides would win over an experiment's.
defaults:
  - override hydra/sweeper: grid
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

hydra:
  output_subdir: null
  job:
    name: pinnsweep
    chdir: false
  sweep:
    subdir: .
