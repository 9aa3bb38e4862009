"""BLAS and LAPACK, called in place on blocks of a matrix and without the GIL.

SciPy's Python wrappers hold the GIL and copy any block that is not contiguous. The function
pointers that it publishes for Cython do neither. Matrices are in Fortran's order.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

_PREFIXES = {4: ("s", ctypes.c_float), 8: ("d", ctypes.c_double)}  # by the bytes of a number

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def multiply(a: np.ndarray, b: np.ndarray, out: np.ndarray, scale: float, keep: float) -> None:
    """Set out = scale a^T b + keep out. Where `a` is `b`, only the upper triangle is set.

    `a` and `b` may both be in C's order instead.
    """
    inner = len(a)
    if a.strides[0] == a.itemsize and a.strides[1] >= a.itemsize * inner:
        ways, left, right = (b"T", b"N"), a, b
    else:
        ways, left, right = (b"N", b"T"), a.T, b.T
    if a is b:
        _call("syrk", b"U", ways[0], len(out), inner, scale, left, keep, out)
    else:
        _call("gemm", *ways, *out.shape, inner, scale, left, right, keep, out)


def cholesky(a: np.ndarray) -> bool:
    """Replace the upper triangle by R, where R^T R = a. Return whether `a` is positive definite."""
    status = ctypes.c_int()
    _call("potrf", b"U", len(a), a, ctypes.byref(status))
    return not status.value


def divide(root: np.ndarray, out: np.ndarray) -> None:
    """Set out = root^-T out, for an upper triangular `root`."""
    _call("trsm", b"L", b"U", b"T", b"N", *out.shape, 1.0, root, out)


def reflectors(a: np.ndarray, panels: np.ndarray) -> None:
    """Replace `a` by its R and Householder vectors, and `panels` by their triangular factors."""
    nb = min(panels.shape)
    _call("geqrt", *a.shape, nb, a, panels, _work(panels, a), _status())


def reflect(vectors: np.ndarray, panels: np.ndarray, out: np.ndarray) -> None:
    """Set out = Q^T out, for what `reflectors` has left."""
    sizes = *out.shape, vectors.shape[1], min(panels.shape)
    _call("gemqrt", b"L", b"T", *sizes, vectors, panels, out, _work(panels, out), _status())


def stacked_reflectors(top: np.ndarray, below: np.ndarray, panels: np.ndarray) -> None:
    """Do as `reflectors` for a triangle on top of a matrix that ends in a triangle."""
    sizes = *below.shape, len(top), min(panels.shape)
    _call("tpqrt", *sizes, top, below, panels, _work(panels, top), _status())


def stacked_reflect(
    vectors: np.ndarray, panels: np.ndarray, top: np.ndarray, below: np.ndarray
) -> None:
    """Multiply `top` over `below` by Q^T, for what `stacked_reflectors` has left."""
    sizes = *below.shape, len(top), len(top), min(panels.shape)
    _call("tpmqrt", b"L", b"T", *sizes, vectors, panels, top, below, _work(panels, top), _status())


def _work(panels: np.ndarray, matrix: np.ndarray) -> object:
    return np.empty(len(panels) * matrix.shape[1], matrix.dtype).ctypes.data_as(ctypes.c_void_p)


def _status() -> object:
    """Return a place for a status that only a wrong argument would set."""
    return ctypes.byref(ctypes.c_int())


def _call(name: str, *arguments: object) -> None:
    """Pass everything by reference, and each matrix with its leading dimension."""
    prefix, real = _PREFIXES[next(a for a in arguments if isinstance(a, np.ndarray)).itemsize]
    passed: list[object] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            leading = max(argument.strides[1] // argument.itemsize, len(argument), 1)
            passed += ctypes.c_void_p(argument.ctypes.data), ctypes.byref(ctypes.c_int(leading))
        elif isinstance(argument, int):
            passed.append(ctypes.byref(ctypes.c_int(argument)))
        elif isinstance(argument, float):
            passed.append(ctypes.byref(real(argument)))
        else:
            passed.append(argument)
    _routine(prefix + name)(*passed)


@cache
def address(name: str) -> int:
    capsule = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    return int(_capsule_pointer(capsule, _capsule_name(capsule)))


@cache
def _routine(name: str) -> Callable[..., None]:
    return ctypes.CFUNCTYPE(None)(address(name))
