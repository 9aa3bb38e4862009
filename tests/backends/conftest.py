"""A small system of terms with derivatives up to the fourth, and objectives for it."""

import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import sympy

from pinnsweep.backends.cuda import driver
from pinnsweep.backends.objective import Layout
from pinnsweep.compiler.trace import disturbed
from pinnsweep.problem.terms import Derivative, Group, Sample, Term

u, v, u_x, u_xx, u_xxx, u_xxxx, v_xy, f, k = sympy.symbols("u v u_x u_xx u_xxx u_xxxx v_xy f k")
DERIVATIVES = {
    **{s: Derivative(0, (n, 0)) for n, s in enumerate([u, u_x, u_xx, u_xxx, u_xxxx])},
    v: Derivative(1, (0, 0)),
    v_xy: Derivative(1, (1, 1)),
}


def group(name, *formulas):
    used = {s: d for s, d in DERIVATIVES.items() if any(x.has(s) for x in formulas)}
    terms = tuple(Term(f"{name}{i}", "equation", x, 0.5 + i) for i, x in enumerate(formulas))
    return Group(name, terms, used, (f,), (k,))


GROUPS = {
    2: (group("inside", u_xx + k * u * u_x - f, v_xy + v), group("edge", u * v - f)),
    4: (group("inside", u_xxxx + k * u * u_xxx - f, v_xy + u_xx * v), group("edge", u * v - f)),
}


class Bench:
    """A module of two inputs and two outputs, moved off its start, with points to try it on."""

    def __init__(self, module, order=2, counts=(11, 3), draws=1, seed=0):
        self.module, self.groups, self.draws = disturbed(module), GROUPS[order], draws
        self.layout = Layout.of(self.module, 1)
        self.w = self.layout.pack(self.module, [0.7], "float64")
        rng = np.random.default_rng(seed)
        self.samples = [
            Sample(rng.uniform(-1, 1, (n * draws, 2)), rng.normal(size=(n * draws, 1)))
            for n in counts
        ]

    def objective(self, kind, *leading, **options):
        objective = kind(*leading, self.layout, self.groups, "float64", **options)
        objective.load(self.samples, self.draws)
        return objective


@pytest.fixture(scope="session")
def bench():
    return Bench


@pytest.fixture(scope="session")
def close():
    def check(found, expected, tolerance=1e-10):
        assert np.shape(found) == np.shape(expected)
        assert np.abs(np.asarray(found) - expected).max() <= tolerance * np.abs(expected).max()

    return check


class Emulator:
    """Stands in for the CUDA driver: the kernel's source is compiled for the CPU, and run there."""

    backwards = False  # the order in which threads take their turns

    def __init__(self, folders):
        self.folders, self.libraries = folders, {}

    def load(self, source, entry, threads, shared, device):
        if source not in self.libraries:
            folder = self.folders.mktemp("kernel")
            (folder / "kernel.cu").write_text(source)
            main = Path(__file__).with_name("emulator.cpp")
            command = ["g++", "-std=c++17", "-w", "-shared", "-fPIC", "-I.", main, "-o", "k.so"]
            subprocess.run(command, cwd=folder, check=True)
            self.libraries[source] = ctypes.CDLL(folder / "k.so")
        library = self.libraries[source]

        def launch(blocks, job, first, last):
            arguments = library[entry], blocks, ctypes.c_size_t(shared), job.ctypes, first, last
            assert library.emulate(*arguments, self.backwards) == 0

        return launch


@pytest.fixture(scope="session")
def _emulator(tmp_path_factory):
    return Emulator(tmp_path_factory)


@pytest.fixture
def emulator(_emulator, monkeypatch):
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("needs g++")
    monkeypatch.setattr(driver, "load", _emulator.load)
    monkeypatch.setattr(driver, "shared_bytes", lambda device: 99 * 1024)
    _emulator.backwards = False
    return _emulator
