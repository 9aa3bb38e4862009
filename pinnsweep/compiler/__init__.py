"""Compiles a module and a problem's terms to a schedule of kernels, without LLVM or Numba."""
