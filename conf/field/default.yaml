# The networks that `pinnsweep solve` tries, in order, as far as its time and cores allow.
# `frequencies: F` scales each input to 1 / (F k), where k is the highest wavenumber that the
# problem's conditions and sources have along it.
shared: {optimizer: auto, init: glorot}
networks:
  # Local networks start first. The second follow if the first were quick, or an MLP does well.
  - {net: local}
  - {net: local, tolerance: 1.0e-9}
  # About 700 weights, which come near their final errors within ten seconds.
  - {shape: 4x14}
  - {shape: 3x17, activation: sin, init: torch, frequencies: 2}
  - {net: modified, shape: 3x14}
  - {shape: 2x18, embedding: fourier, fourier_scale: 0.5, frequencies: 1.5}
  # Larger ones, for more time or more cores than those can use.
  - {shape: 5x17}
  - {shape: 4x28}
# For a problem with one coordinate, where smaller networks reach the same errors much sooner.
one_coordinate:
  - {net: local, tolerance: 1.0e-9}
  - {shape: 3x12, activation: sin, init: torch, frequencies: 2}
  - {shape: 4x14}
