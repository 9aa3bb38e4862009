"""Where boxes are split, what their children start from, and which jumps are fitted."""

import numpy as np
import pytest

from pinnsweep.local import refinement
from pinnsweep.local.grading import Focus, graded
from pinnsweep.local.partition import Box
from pinnsweep.local.settings import solver_of
from pinnsweep.local.solver import Limits
from pinnsweep.problem import load_problem

HOLE = """
    domain: {x: [0, 1], y: [0, 1]}
    region: {hole: x^2 + y^2 >= 0.01}
    equations: {flow: u_xx + u_yy = 0}
    conditions: {far: u = x*(1 + 0.01/(x^2 + y^2)) on box, wall: u_n = 0 on hole}"""
ELL = """
    domain: {x: [-1, 1], y: [-1, 1]}
    region: {notch: x <= 0 or y >= 0}
    equations: {torsion: u_xx + u_yy = -1}
    conditions: {edge: u = 0 on boundary}"""
CLAMPED = """
    domain: {x: [0, 1], y: [0, 1]}
    equations: {heat: u_xx + u_yy = 0}
    conditions: {held: u = 0 at x = 0, heated: u_n = 1 on boundary if x > 0}"""
TRANSPORT = """
    domain: {x: [0, 1], y: [0, 1]}
    equations: {carry: u_x = 0}
    conditions: {inflow: u = sin(20*y) at x = 0}
    exact: {u: sin(20*y)}"""


@pytest.fixture
def solver(settings):
    def make(text, **keys):
        chosen = settings(text, 1e-14, **keys)
        return solver_of(chosen, load_problem(chosen.problem, chosen.problem_file), Limits())

    return make


def sides_at(solver, point):
    return np.array([cell.box.sides for cell in solver.cells if cell.box.holds(point)])


def test_cells_that_mirror_each_other_are_marked_together():
    indicator = np.array([0.24, 1e-3, 0.26, 0.25, 0.23, 2e-3])
    assert refinement.marked(indicator, 9, 0.6) == [2, 3, 0, 4]


def test_graded_parts_fill_their_box_and_are_small_at_each_focus():
    box = Box(np.zeros(2), np.array([4.0, 1.0]))
    foci = [Focus(point, point, np.full(2, 1 / 16)) for point in np.array([[0, 1.0], [4, 1]])]
    (parts,) = graded([box], foci)
    assert sum(part.volume for part in parts) == pytest.approx(4)
    for point, *_ in foci:
        (own,) = (part for part in parts if part.holds(point))
        assert own.sides.max() <= 1 / 8


def test_all_boxes_at_a_reentrant_corner_shrink_alike(solver):
    ell, largest = solver(ELL), 0.25
    for _ in range(3):
        ell.advance()
        sides = sides_at(ell, np.zeros(2))
        assert sides.max() < min(largest / 4, 8 * sides.min())
        largest = sides.max()


def test_a_singularity_that_the_shape_does_not_show_is_graded_at_once(solver):
    square = solver(CLAMPED)
    before = sides_at(square, np.zeros(2)).max()
    square.advance(), square.advance()
    assert sides_at(square, np.zeros(2)).max() <= before / 16 * 1.01


@pytest.mark.parametrize("seed", range(2))
def test_slivers_start_from_their_parents_and_every_level_gains(solver, seed):
    residuals = [level.residual for level in solver(HOLE, seed=seed).levels(4)]
    assert len(residuals) >= 3
    assert (np.diff(np.log10(residuals)) < -0.5).all()


def test_only_an_elliptic_problem_leaves_high_moments_of_jumps_unfitted(solver, solved):
    for text, is_whole in ((HOLE, False), (TRANSPORT, True)):
        list((each := solver(text)).levels(2))
        assert each.is_whole == is_whole
    assert solved(TRANSPORT).centered_l2 < 1e-6


def test_grading_does_not_depend_on_the_units(solver):
    stretched = ELL.replace("x: [-1, 1]", "x: [-1e6, 1e6]").replace("u_xx", "1e12*u_xx")
    one, other = (list(solver(text).levels(2))[-1] for text in (ELL, stretched))
    assert other.expansion.subdomains == one.expansion.subdomains
    assert other.residual == pytest.approx(one.residual, rel=1e-3)


def test_the_tail_of_a_smooth_bump_is_not_taken_for_a_corner(solved):
    plate = """
        domain: {x: [0, 1], y: [0, 1]}
        define: {g: exp(-60*((x - 0.84)^2 + (y - 0.78)^2))}
        equations: {bend: laplacian(laplacian(u)) = laplacian(laplacian(g))}
        conditions: {held: u = g on boundary, level: u_n = g_n on boundary}
        exact: {u: g}"""
    result = solved(plate)
    assert result.centered_l2 <= 3 * result.refinement_errors["u"] <= 3e-6


@pytest.mark.parametrize("text", [HOLE, ELL])
def test_a_small_budget_forgoes_the_first_grading(solver, text):
    usual = len(solver(text).cells)
    assert len(solver(text, budget=91 * usual).cells) < usual
