# The networks that `pinnsweep solve` tries, in order, as far as its time and cores allow.
# `frequencies: F` scales each input to 1 / (F k), where k is the highest wavenumber that the
# problem's conditions and sources have along it.
shared: {optimizer: auto, init: glorot}
networks:
  # Local networks start first. If they end by themselves, the second get a few times as long.
  - {net: local}
  - {net: local, tolerance: 1.0e-9}
  # About 700 weights, which come near their final errors within ten seconds.
  - {shape: 4x14}
  - {shape: 3x17, activation: sin, init: torch, frequencies: 2}
  - {net: modified, shape: 3x14}
  - {shape: 2x18, embedding: fourier, fourier_scale: 0.5, frequencies: 1.5}
  # Larger ones, for the time that those leave.
  - {shape: 5x17}
  - {shape: 4x19, activation: sin, init: torch, frequencies: 2}
  - {net: modified, shape: 4x18}
  - {net: kan, shape: 3x10}
  - {shape: 3x24, embedding: fourier, fourier_scale: 1, frequencies: 1.5}
  - {shape: 4x28}
  - {shape: 3x32, activation: sin, init: torch, frequencies: 3}
  - {shape: 6x24, adaptive: true}
# For a problem with one coordinate, where smaller networks reach the same errors much sooner.
one_coordinate:
  - {net: local, tolerance: 1.0e-9}
  - {shape: 2x16}
  - {shape: 2x16, activation: sin, init: siren}
  - {shape: 2x12, embedding: fourier, fourier_scale: 2, frequencies: 0.5, tolerance: 1.0e-6}
  - {shape: 3x12, activation: sin, init: torch, frequencies: 2}
  - {net: modified, shape: 2x12}
  - {shape: 4x14}
  - {net: kan, shape: 2x8}
  - {shape: 4x20}
