# Gradient descent with momentum. Clipped, because a residual's first gradients can be huge.
dtype: float32
stages:
  - {optimizer: sgd, steps: 5000, lr: 1.0e-2, clip: 1.0}
