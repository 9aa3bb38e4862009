"""Each operator in each frame, against SymPy's derivatives in Cartesian coordinates."""

import numpy as np
import pytest
import sympy as sp

from pinnsweep.formulas.calculus import split_jumps
from pinnsweep.formulas.frames import CoordinateSystem
from pinnsweep.formulas.parser import parse_value
from pinnsweep.formulas.scope import Scope
from pinnsweep.formulas.tape import evaluate
from pinnsweep.formulas.tensors import entries
from pinnsweep.problem.readout import Readout

x, y, z, r, theta, phi = sp.symbols("x y z r theta phi")
POINT = {x: 0.3, y: 0.8, z: 0.5, r: 0.7, theta: 1.1, phi: 0.4}
RING = [r * sp.cos(theta), r * sp.sin(theta)]
BALL = [r * sp.sin(theta) * sp.cos(phi), r * sp.sin(theta) * sp.sin(phi), r * sp.cos(theta)]
# The frame, the coordinates of the domain, those of all directions, and the Cartesian position.
FRAMES = {
    "line": (None, [x], [x], [x]),
    "plane": (None, [x, y], [x, y], [x, y]),
    "space": ("cartesian", [x, y, z], [x, y, z], [x, y, z]),
    "polar": ("polar", [r, theta], [r, theta], RING),
    "polar reversed": ("polar", [theta, r], [theta, r], RING),
    "polar r": ("polar", [r], [r, theta], RING),
    "cylinder": ("polar", [r, theta, z], [r, theta, z], [*RING, z]),
    "axisymmetric": ("axisymmetric", [r, z], [r, z, theta], [*RING, z]),
    "axisymmetric reversed": ("axisymmetric", [z, r], [z, r, theta], [*RING, z]),
    "axisymmetric r": ("axisymmetric", [r], [r, z, theta], [*RING, z]),
    "spherical r": ("spherical", [r], [r, theta, phi], BALL),
    "spherical": ("spherical", [r, theta], [r, theta, phi], BALL),
    "spherical phi": ("spherical", [r, theta, phi], [r, theta, phi], BALL),
}


class Cartesian:
    """Turns components into Cartesian ones, differentiates those, and turns the result back."""

    def __init__(self, directions, position):
        self.directions = directions
        jacobian = sp.Matrix(position).jacobian(directions)
        lengths = [{theta: r, phi: r * sp.sin(theta)}.get(q, sp.S.One) for q in directions]
        self.basis = np.array(jacobian) / lengths  # [Cartesian, own]
        self.inverse = self.basis / lengths  # of the Jacobian, transposed

    def turned(self, value, basis):
        for _ in range(np.ndim(value)):
            value = np.tensordot(value, basis, (0, 1))
        return value

    def grad(self, value):
        slopes = [np.vectorize(sp.diff, [object])(value, q) for q in self.directions]
        return np.tensordot(np.stack(slopes, -1), self.inverse, (-1, 1))

    def div(self, value):
        return np.trace(self.grad(value), axis1=-2, axis2=-1)

    def curl(self, value):
        slope = self.grad(value)
        if len(self.basis) == 3:
            return (slope - slope.T)[[2, 0, 1], [1, 2, 0]]
        return slope[1, 0] - slope[0, 1] if np.ndim(value) else slope[::-1] * [1, -1]

    def numbers(self, value):
        def number(entry):
            return float(sp.sympify(entry).xreplace(POINT))

        numeric = np.vectorize(number)
        return self.turned(numeric(value), numeric(self.basis).T).ravel()


@pytest.mark.parametrize("name", FRAMES)
def test_operators_match_cartesian_derivatives(name):
    frame, own, directions, position = FRAMES[name]
    scope, c, n = Scope([q.name for q in own]), Cartesian(directions, position), len(directions)
    scope.system = CoordinateSystem(scope.system.space, frame)
    rng = np.random.default_rng(0)

    def field(*shape):
        powers = rng.integers(1, 4, (*shape, len(own))).astype(object)
        return np.prod(np.array(own) ** powers, axis=-1) * rng.integers(1, 9, shape).astype(object)

    fields = {"f": field(1)[0], "U": field(n), "V": field(n), "S": field(n, n)}
    if name == "spherical r":  # only these are the same in all directions
        fields["U"][1:] = fields["V"][1:] = 0
        fields["S"] = np.diag(fields["S"].diagonal()[[0, 1, 1]])
    for key, value in fields.items():
        scope.values[scope.declare(key, "definition")] = parse_value(
            str(np.array(value).tolist()), scope
        )
    f, U, V, S = (c.turned(value, c.basis) for value in fields.values())
    expected = {
        "grad(f)": c.grad(f),
        "grad(U)": c.grad(U),
        "div(U)": c.div(U),
        "div(S)": c.div(S),
        "laplacian(f)": c.div(c.grad(f)),
        "laplacian(U)": c.div(c.grad(U)),
        "dot(grad(U), V)": c.grad(U) @ V,
        "dot(U, S) - dot(transpose(S), V)": U @ S - S.T @ V,
        "dot(S, sym(S))": S @ (S + S.T) / 2,
        "trace(S)*identity() + outer(U, V)": np.trace(S) * np.eye(n) + np.outer(U, V),
        "norm(U) + norm(S)": sp.sqrt(U @ U) + sp.sqrt((S * S).sum()),
    }
    if n == 3:
        expected |= {"curl(U)": c.curl(U), "cross(U, V)": np.cross(U, V)}
    if n == 2:
        turn = np.array([[0, -1], [1, 0]])
        expected |= {"curl(U)": c.curl(U), "curl(f)": c.curl(f), "cross(U, V)": V @ turn @ U}
        expected |= {"cross(f, U)": turn @ U * f, "cross(U, f)": -turn @ U * f}
    point = {q.name: np.array([POINT[q]]) for q in own}
    for text, value in expected.items():
        found = [evaluate(split_jumps(e)[0], point)[0] for e in entries(parse_value(text, scope))]
        np.testing.assert_allclose(found, c.numbers(value), 1e-11, 1e-11, err_msg=text)


FLOW = {
    "constants": {"g": [0, -2]},
    "domain": {"x": [0, 1], "y": [0, 1]},
    "fields": ["u", "v", "p"],
    "define": {"U": ["u", "v"], "S": "2*sym(grad(U)) - p*identity()", "q": ["max(x", "y)*u", 0]},
    "equations": {"momentum": "div(S) + g = 0", "mass": "div(U) = 0"},
    "conditions": {"walls": "U = [y^2, 0] on boundary", "level": "p = 0 at x = 0, y = 0"},
    "exact": {"U": ["y^2", 0], "p": "2*x - 2*y"},
}


def test_an_equation_between_vectors_is_a_term_for_each_component(load):
    problem = load(FLOW | {"loss_weights": {"walls": 3}})
    assert problem.weights == {
        **{"momentum.x": 1, "momentum.y": 1, "mass": 1, "level": 1},
        **{"walls.x": 3, "walls.y": 3},
    }
    assert not problem.warnings
    assert len(problem.mismatch) == 6
    assert max(problem.mismatch.values()) < 1e-14


def test_components_are_columns_and_a_stored_run_knows_them(load):
    readout = Readout.from_json(load(FLOW).readout.to_json())
    assert readout.names == ("u", "v", "p", "S.xx", "S.xy", "S.yy", "q.x")
    assert {name: dict(layout) for name, layout in readout.layouts} == {
        "U": {"x": "u", "y": "v"},
        "S": {"xx": "S.xx", "xy": "S.xy", "yx": "S.xy", "yy": "S.yy"},
        "q": {"x": "q.x"},
    }


def test_a_component_can_be_measured(load):
    table = {"x": [0.2, 0.5], "y": [0.1, 0.4], "S.xy": [0.2, 0.8]}
    problem = load(FLOW | {"data": {"gauge": "gauge.csv"}}, gauge=table)
    assert set(map(str, problem.model.jets.used(problem.model.rules[-1].residual))) == {
        "u_y",
        "v_x",
    }
    assert "S" not in problem.unused


@pytest.mark.parametrize(
    ("text", "column", "advice"),
    [
        ("div(S) + p = 0", 8, "adds a vector and a scalar. Write a vector as [a, b]"),
        ("S + p = 0", 3, "identity()"),
        ("U = 1", 3, "equates a vector and a scalar"),
        ("U*U = 0", 2, "dot(a, b)"),
        ("U^2 = 0", 1, "norm()"),
        ("p/U = 0", 3, "must be a scalar"),
        ("sin(U) = 0", 1, "Take a component"),
        ("div(p) = 0", 1, "write grad()"),
        ("U = [1, 2, 3]", 5, "each of x, y, and this has 3"),
        ("p = [x + 1]*2", 5, "round brackets"),
        ("U[z] = 0", 3, "Choose from: x, y"),
        ("U[0] = 0", 3, "named by its direction"),
        ("U[x, y] = 0", 2, "too many indices"),
        ("p[x] = 0", 2, "a scalar has no components"),
        ("U[x = 0", 5, "'=' is out of place"),
        ("trace(U) = 0", 1, "takes a matrix"),
        ("U > 0", 1, "must be a scalar"),
        ("dot(p, U) = 0", 1, "with '*'"),
        ("S = [[1, 2], 3]", 5, "differ in kind"),
        ("curl(S) = 0", 1, "curl takes"),
    ],
)
def test_a_mistake_is_shown_with_its_column_and_its_fix(refusal, text, column, advice):
    message = refusal(FLOW | {"equations": {"a": text}})
    assert f"column {column} of" in message
    assert advice in message


def test_a_declared_name_is_the_users(load, refusal):
    line = {"domain": {"x": [0, 1]}, "constants": {"div": 2, "re": 3, "j": 4}}
    rule = load(line | {"equations": {"a": "laplacian(u) = div*re*j"}}).model.rules[0]
    assert str(rule.residual) == "u_xx - 24"
    assert "Write re*(...)" in refusal(line | {"equations": {"a": "u = re(x + 1)"}})
    assert "Write 2*j" in refusal(line | {"equations": {"a": "u = 2j"}})


@pytest.mark.parametrize(
    ("frame", "domain", "advice"),
    [
        (None, {"r": [1, 2]}, "Add the key `frame`"),
        ("cylindrical", {"r": [1, 2]}, "there is no frame"),
        ("axisymmetric", {"x": [1, 2], "y": [0, 1]}, "takes r and an axial one"),
        ("axisymmetric", {"r": [1, 2], "theta": [0, 1]}, "choose another frame"),
        ("polar", {"r": [1, 2], "z": [0, 1]}, "takes r and theta"),
        ("polar", {"r": [-1, 2]}, "it is a radius"),
    ],
)
def test_a_frame_must_suit_the_coordinates(refusal, frame, domain, advice):
    assert advice in refusal(
        {"frame": frame, "domain": domain, "equations": {"a": "laplacian(u) = 1"}}
    )


@pytest.mark.parametrize(
    ("frame", "domain", "size"),
    [
        ("axisymmetric", {"r": [0, 2], "z": [0, 3]}, 12 * np.pi),
        ("polar", {"r": [0, 2], "theta": [0, 1]}, 2),
        ("polar", {"r": [0, 2]}, 4 * np.pi),
        ("spherical", {"r": [0, 2]}, 32 / 3 * np.pi),
        ("spherical", {"r": [0, 2], "theta": [0, "pi/2"]}, 16 / 3 * np.pi),
    ],
)
def test_an_integral_over_space_has_the_frames_measure(load, frame, domain, size):
    constants = {"size": "integral(1)", "length": "integral(1, r)"}
    content = {
        "frame": frame,
        "domain": domain,
        "constants": constants,
        "equations": {"a": "u = 1"},
    }
    assert load(content).model.constants == pytest.approx({"size": size, "length": 2})


def test_a_hoop_strain_takes_its_limit_on_the_axis(load):
    content = {"frame": "polar", "domain": {"r": [0, 2]}, "equations": {"a": "u = r"}}
    problem = load(content | {"define": {"G": "grad([u])"}, "scaling": "none"})
    x = np.array([0, 1e-9, 1])
    wrong = [
        np.sin(x) + 1e-8 if d.orders == (0,) else np.cos(x) for d in problem.readout.derivatives
    ]
    with np.errstate(all="ignore"):
        hoop = problem.readout.quantities(x[:, None], wrong, [])["G.theta_theta"]
    assert hoop == pytest.approx([1, 1, np.sin(1)])


def test_the_normal_of_a_curve_in_polar_coordinates_is_the_true_one(load):
    problem = load(
        """
        frame: polar
        domain: {r: [0.5, 2], theta: [0, 1]}
        region: {wall: r*cos(theta) <= 1}
        equations: {a: laplacian(u) = 0}
        conditions:
          flux: u_n = 1 on wall
          same: dot(grad(u), normal()) = 1 on wall
          side: u_n = -2 at theta = 0
        exact: {u: r*cos(theta) + 2*r*sin(theta)}
        """
    )
    assert len(problem.mismatch) == 4
    assert max(problem.mismatch.values()) < 1e-9
