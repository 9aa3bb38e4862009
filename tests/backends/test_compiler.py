"""The compiler stands apart from code generation, and its schedules can be read."""

import subprocess
import sys

import numpy as np
import pytest
from torch import nn

from pinnsweep.backends.cpu.objective import NativeObjective
from pinnsweep.compiler.trace import trace
from pinnsweep.formulas.derivatives import DERIVATIVES
from pinnsweep.formulas.tape import operation

IMPORT_ALL = """
import importlib, pkgutil, sys
import pinnsweep.formulas.derivatives
assert "sympy" not in sys.modules
import pinnsweep.compiler as package
for module in pkgutil.iter_modules(package.__path__):
    importlib.import_module(f"pinnsweep.compiler.{module.name}")
assert "pinnsweep.compiler.schedule" in sys.modules
assert not {"llvmlite", "numba"} & set(sys.modules)
"""
COMPILER_ONLY = {
    "reciprocal": np.reciprocal,
    "sqrt": np.sqrt,
    "pow": np.power,
    "expm1": np.expm1,
    "libm_erf": operation("erf"),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softplus": lambda x: np.log1p(np.exp(x)),
}


def test_the_compiler_imports_no_llvm_or_numba():
    subprocess.run([sys.executable, "-c", IMPORT_ALL], check=True)


def test_a_schedule_prints_one_line_for_each_instruction(bench):
    case = bench(nn.Sequential(nn.Linear(2, 5), nn.Tanh(), nn.Linear(5, 2)))
    traced = trace(case.module, 2)
    objective = case.objective(NativeObjective, traced.graph, traced.tensors(case.module))
    schedule = objective.schedules[1]
    jet, *lines = str(schedule).splitlines()
    assert jet == "jet ((0, 0),)"
    assert len(lines) == len(schedule.gradient())
    assert lines[1].split() == ["multiply", "rows=2", "b2[0]", "b0[0]", "weights[15]"]
    assert [line.split()[-1] for line in lines if line.startswith("outer")] == ["gradient[15]"]


@pytest.mark.parametrize("name", DERIVATIVES)
def test_each_derivative_rule_agrees_with_finite_differences(name):
    def call(name, *args):
        return (COMPILER_ONLY.get(name) or operation(name))(*args)

    binary = name in ("pow", "atan2", "besselj", "besseli")
    args = np.array([2.0, 0.6] if binary else [1.4 if name == "acosh" else 0.6])
    found = DERIVATIVES[name](call, call(name, *args), *args)
    for position in [1] if name.startswith("bessel") else range(len(args)):
        step = 1e-6 * np.eye(len(args))[position]
        expected = (call(name, *(args + step)) - call(name, *(args - step))) / 2e-6
        assert found[position] == pytest.approx(expected, rel=1e-7)
