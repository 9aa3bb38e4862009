"""The compiled engine.

A traced graph passes through `fusion`, `rules`, `schedule` and `assembly`, and comes out as a
program. The Numba `core` interprets it on one block of points after another. Sizes are run-time
arguments everywhere, so machine code depends on formulas and derivatives but on no shape.
"""
