"""Singular corners: where they are, and how residuals are weighed near them."""

import numpy as np
import pytest
import yaml

from pinnsweep.formulas.tape import evaluate
from pinnsweep.problem import load_problem
from pinnsweep.problem.corners import find_corners, with_corner_weights

LAPLACE = "equations: {heat: u_xx + u_yy = 0}\n"
BOX = "domain: {x: [0, 4], y: [0, 2]}\n" + LAPLACE
HELD = "conditions: {rim: u = x on boundary}\n"
MIXED = "conditions: {held: u = y at x = 0, free: u_n = 0 on boundary if x > 0}\n"
OF_BOX = [[0, 0], [0, 2], [4, 0], [4, 2]]


def model(text):
    return load_problem(yaml.safe_load(text), "mine.yaml").model


def found(text, **options):
    return sorted(np.round(find_corners(model(text), **options), 9).tolist())


@pytest.mark.parametrize(
    ("text", "corners"),
    [
        (BOX + HELD, OF_BOX),
        (BOX + HELD + "region: {hole: (x - 2)^2 + (y - 1)^2 >= 0.01}", OF_BOX),
        (
            BOX + HELD + "region: {step: x >= 3 or y <= 0.5}",
            [[0, 0], [0, 0.5], [3, 0.5], [3, 2], [4, 0], [4, 2]],
        ),
        (
            BOX + HELD + "region: {rim: {polygon: [[0, 0], [4, 0], [1, 0.7], [0.3, 2]]}}",
            [[0, 0], [0.3, 2], [1, 0.7], [4, 0]],
        ),
        (BOX.replace("2]}", "2], t: [0, 1]}").replace("= 0", "= u_t") + HELD, OF_BOX),
        (BOX.replace("u_xx + u_yy", "u_x + u_y") + HELD, []),
        ("domain: {x: [0, 1], t: [0, 1]}\nequations: {heat: u_t = u_xx}\n" + HELD, []),
    ],
    ids=["box", "round hole", "step", "polygon", "with time", "first order", "a line"],
)
def test_corners_are_found_exactly(text, corners):
    assert found(text) == corners


def test_mixed_corners_are_where_the_order_of_the_conditions_changes():
    assert found(BOX + MIXED, mixed=True) == [[0, 0], [0, 2]]
    assert found(BOX + HELD, mixed=True) == []
    (on_edge,) = [
        c for c in found(BOX + MIXED.replace("x = 0", "y = 0 if x < 1")) if 0.1 < c[0] < 3
    ]
    assert on_edge == pytest.approx([1, 0], abs=1e-3)


def test_a_rule_is_weighed_by_its_order_and_only_near_a_corner():
    plain = model(BOX + MIXED)
    points = {"x": np.array([0.3, 3.0]), "y": np.array([0.4, 1.0])}
    pairs = zip(plain.rules, with_corner_weights(plain, [[0, 0], [0, 2]]).rules, strict=True)
    factors = [evaluate(new.residual / old.residual, points) for old, new in pairs]
    np.testing.assert_allclose(factors, [[0.25**1.25, 1], [1, 1], [0.25**0.75, 1]])
