"""Compiles a module and a problem's terms to a schedule of kernels, without LLVM or Numba.

The passes, in order:

- `trace` turns the module into a `Graph`, and checks the two against each other.
- `jets` finds the derivatives that a group of terms needs. They travel forwards beside each value,
  as further columns. A `laplacian` takes one column, and boundary points carry only their own.
- `fusion` cuts the graph into matrix products and elementwise formulas.
- `rules` and `algebra` differentiate each formula into a forward and a reverse kernel, so no chain
  rule is written by hand.
- `schedule` lists the instructions for the values, the gradient or the Jacobian.
"""
