# The networks that `pinnsweep solve` tries, in order, as far as its time and cores allow.
# `frequencies: F` scales each input to 1 / (F k), where k is the highest wavenumber that the
# problem's conditions and sources have along it.
shared: {optimizer: auto, init: glorot}
networks:
  - {shape: 4x20}
  - {shape: 3x22, activation: sin, frequencies: 1.5}
  - {shape: 3x20, embedding: fourier, fourier_scale: 0.5, frequencies: 1.5}
  - {net: modified, shape: 4x18}
  - {shape: 6x16}
  - {shape: 2x32, activation: sin, frequencies: 3}
  - {shape: 4x28}
  - {net: kan, shape: 3x10}
  - {shape: 3x32, activation: sin, frequencies: 1.5}
  - {shape: 3x30, embedding: fourier, fourier_scale: 1, frequencies: 1.5}
  - {net: modified, shape: 5x24}
  - {shape: 5x32, adaptive: true}
# For a problem with one coordinate, where small networks reach the same errors much sooner.
one_coordinate:
  - {shape: 2x16}
  - {shape: 2x16, activation: sin, frequencies: 1.5}
  - {shape: 2x14, embedding: fourier, fourier_scale: 0.5, frequencies: 1.5}
  - {shape: 4x12}
  - {net: modified, shape: 3x14}
  - {net: kan, shape: 2x8}
  - {shape: 4x20}
  - {shape: 2x32, activation: sin, frequencies: 3}
