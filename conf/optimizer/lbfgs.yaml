# Limited-memory BFGS with a strong-Wolfe line search.
dtype: float64
stages:
  - {optimizer: lbfgs, steps: 5000}
