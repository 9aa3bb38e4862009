"""The `native` engine, which runs the compiler's schedules as machine code on the CPU.

`assembly` turns a schedule into a program, and the Numba `core` interprets it on one block of
points after another. Sizes are run-time arguments, so machine code does not depend on any shape.
"""
