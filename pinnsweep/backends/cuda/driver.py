"""Compiles CUDA C++ with NVRTC and launches it through the driver, both by way of ctypes.

NVRTC comes with every CUDA build of torch, and the driver with the GPU, so nothing is installed.
"""

import ctypes
import sys
from collections.abc import Callable
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from functools import cache
from pathlib import Path

import numpy as np
import torch

from pinnsweep.support.files import cache_dir, cached_code

# From CUdevice_attribute and CUfunction_attribute in cuda.h.
KILOHERTZ, COMPUTE_MODE, MAJOR, MINOR = 13, 20, 75, 76
SINGLE_TO_DOUBLE, SHARED_BYTES = 87, 97
_DYNAMIC_SHARED_BYTES = 8

Launch = Callable[[int, np.ndarray, int, int], None]  # takes blocks, the `Job` and two integers


def attribute(index: int, which: int) -> int:
    """Return one of a GPU's attributes. That needs no context on it."""
    device, value = c_int(), c_int()
    _call("cuDeviceGet", byref(device), index)
    _call("cuDeviceGetAttribute", byref(value), which, device)
    return value.value


def shared_bytes(device: torch.device) -> int:
    """Return the most shared memory that one block may have."""
    return _shared_bytes(_index(device))


def load(source: str, entry: str, threads: int, shared: int, device: torch.device) -> Launch:
    """Return a function that launches a kernel on torch's current stream.

    A tensor must have been made on the device already, which gives this thread its context.
    """
    index, function = _index(device), c_void_p()
    with torch.cuda.device(index):
        _call("cuModuleGetFunction", byref(function), _module(source, index), entry.encode())
        _call("cuFuncSetAttribute", function, _DYNAMIC_SHARED_BYTES, shared)
    stream = c_void_p(torch.cuda.current_stream(index).cuda_stream)

    def launch(blocks: int, job: np.ndarray, first: int, last: int) -> None:
        numbers = c_int(first), c_int(last)
        arguments = (c_void_p * 3)(job.ctypes.data, *map(ctypes.addressof, numbers))
        shape = (blocks, 1, 1, threads, 1, 1)
        with torch.cuda.device(index):
            _call("cuLaunchKernel", function, *shape, shared, stream, arguments, None)

    return launch


def compiled(source: str, architecture: str) -> bytes:
    """Return the machine code for an architecture such as `sm_90`, from the cache if possible."""

    def compile() -> bytes:
        folder = cache_dir("cuda")
        print(f"Compiling GPU kernels for a new network (once; kept in {folder})", file=sys.stderr)
        return compile_anew(source, architecture)

    return cached_code("cuda", f"{torch.__version__} {architecture} {source}", compile)


def compile_anew(source: str, architecture: str) -> bytes:
    nvrtc, program, size = _nvrtc(), c_void_p(), c_size_t()
    nvrtc.nvrtcCreateProgram(byref(program), source.encode(), b"fused.cu", 0, None, None)
    options = (c_char_p * 2)(f"--gpu-architecture={architecture}".encode(), b"--std=c++17")
    failed = nvrtc.nvrtcCompileProgram(program, len(options), options)
    getter = "nvrtcGetProgramLog" if failed else "nvrtcGetCUBIN"
    getattr(nvrtc, f"{getter}Size")(program, byref(size))
    getattr(nvrtc, getter)(program, result := ctypes.create_string_buffer(size.value))
    nvrtc.nvrtcDestroyProgram(byref(program))
    if failed:
        raise RuntimeError(f"NVRTC failed: {result.value.decode(errors='replace')}")
    return result.raw


def architecture_of(index: int) -> str:
    return f"sm_{attribute(index, MAJOR)}{attribute(index, MINOR)}"


@cache
def _shared_bytes(index: int) -> int:
    return attribute(index, SHARED_BYTES)


@cache
def _module(source: str, index: int) -> c_void_p:
    module = c_void_p()
    _call("cuModuleLoadData", byref(module), compiled(source, architecture_of(index)))
    return module


def _index(device: torch.device) -> int:
    return torch.cuda.current_device() if device.index is None else device.index


def _call(name: str, *arguments: object) -> None:
    if status := getattr(_driver(), name)(*arguments):
        _driver().cuGetErrorString(status, byref(message := c_char_p()))
        raise RuntimeError(f"{name} failed: {(message.value or b'unknown error').decode()}")


@cache
def _driver() -> ctypes.CDLL:
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuInit(0)  # a failure shows in the next call
    return driver


@cache
def _nvrtc() -> ctypes.CDLL:
    """Return the NVRTC of torch's own CUDA version: from NVIDIA's wheel, or else the system's."""
    name = f"libnvrtc.so.{str(torch.version.cuda).partition('.')[0]}"
    for path in (path for folder in sys.path for path in Path(folder).glob(f"nvidia/*/lib/{name}")):
        for builtins in path.parent.glob("libnvrtc-builtins.so.*"):  # NVRTC asks for it by name
            ctypes.CDLL(str(builtins))
        return ctypes.CDLL(str(path))
    return ctypes.CDLL(name)
