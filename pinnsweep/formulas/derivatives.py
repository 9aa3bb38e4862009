"""The derivative of every elementary function, shared by SymPy formulas and the compiler."""

import math
from collections.abc import Callable, Sequence
from typing import Any

# A rule returns the partial derivative by each argument. It receives `f`, where `f(name, *args)`
# builds a call, then the function's value `y`, then its arguments. Names are those of torch.
DERIVATIVES: dict[str, Callable[..., Sequence[Any]]] = {
    "reciprocal": lambda f, y, x: [-(y**2)],
    "sqrt": lambda f, y, x: [0.5 / y],
    "pow": lambda f, y, x, p: [p * f("pow", x, p - 1), y * f("log", x)],
    "exp": lambda f, y, x: [y],
    "expm1": lambda f, y, x: [y + 1],
    "log": lambda f, y, x: [1 / x],
    "sin": lambda f, y, x: [f("cos", x)],
    "cos": lambda f, y, x: [-f("sin", x)],
    "tan": lambda f, y, x: [1 + y**2],
    "asin": lambda f, y, x: [(1 - x**2) ** -0.5],
    "acos": lambda f, y, x: [-((1 - x**2) ** -0.5)],
    "atan": lambda f, y, x: [1 / (1 + x**2)],
    "atan2": lambda f, y, a, b: [b / (a**2 + b**2), -a / (a**2 + b**2)],
    "sinh": lambda f, y, x: [f("cosh", x)],
    "cosh": lambda f, y, x: [f("sinh", x)],
    "tanh": lambda f, y, x: [1 - y**2],
    "asinh": lambda f, y, x: [(x**2 + 1) ** -0.5],
    "acosh": lambda f, y, x: [(x**2 - 1) ** -0.5],
    "atanh": lambda f, y, x: [1 / (1 - x**2)],
    "sigmoid": lambda f, y, x: [y - y**2],
    "softplus": lambda f, y, x: [f("sigmoid", x)],
    # The native engine's own `erf` serves activations, and is accurate only relative to 1.
    **dict.fromkeys(
        ("erf", "libm_erf"), lambda f, y, x: [2 / math.sqrt(math.pi) * f("exp", -(x**2))]
    ),
    "erfc": lambda f, y, x: [-2 / math.sqrt(math.pi) * f("exp", -(x**2))],
    "abs": lambda f, y, x: [f("sign", x)],
    "sign": lambda f, y, x: [0],
    # The order of a Bessel function is always a constant.
    "besselj": lambda f, y, n, x: [0, (f("besselj", n - 1, x) - f("besselj", n + 1, x)) / 2],
    "besseli": lambda f, y, n, x: [0, (f("besseli", n - 1, x) + f("besseli", n + 1, x)) / 2],
}
