# Adam finds the valley, and L-BFGS follows it.
dtype: float64
stages:
  - {optimizer: adam, steps: 1000, lr: 1.0e-3}
  - {optimizer: lbfgs, steps: 5000}
