# A second-order run that steers its own points, scales and time windows, and ends by itself.
dtype: float64
points: auto
windows: auto
uncertainty: auto
tolerance: 1.0e-8
stages:
  - {optimizer: auto, steps: 2000}
