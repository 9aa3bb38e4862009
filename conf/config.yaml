# The groups and their default choices. pinnsweep/settings/schema.py declares every other setting.
defaults:
  - _self_
  - plugins
  - pde: poisson
  - net: mlp
  - optimizer: adam
  - via: null
  - experiment: null
