"""From a module and a problem's terms to a schedule of kernels. Imports no LLVM or Numba."""
