"""The sparse solver, against NumPy's dense least squares."""

import numpy as np
import pytest

from pinnsweep.local.factor import Element, Factor, Pattern
from pinnsweep.local.partition import Box, neighbours
from pinnsweep.support.tasks import TaskPool

OWN, SHARED, FACE = 5, 2, 3


def system(seed, threads=1):
    """Random elements on a refined periodic grid, with two columns that several of them hold."""
    rng, whole = np.random.default_rng(seed), Box(np.zeros(2), np.ones(2))
    boxes = whole.divided([3, 2])
    for _ in range(3):
        boxes += boxes.pop(rng.integers(len(boxes))).split({0: 0.5, 1: 0.25})
    rows = [list(range(4 * k, 4 * k + 4)) for k in range(len(boxes))]
    sides, count = [[] for _ in boxes], 4 * len(boxes)
    for _, *pair in neighbours(boxes, whole, periodic=[0]):
        for k, side in zip(pair, (1, -1), strict=True):
            rows[k] += range(count, count + FACE)
            sides[k] += [side] * FACE
        count += FACE
    dense, elements, blocks = np.zeros((count, OWN * len(boxes) + SHARED)), [], []
    for k, box in enumerate(boxes):
        columns = np.r_[OWN * k : OWN * (k + 1), OWN * len(boxes) + np.arange(SHARED * (k % 2))]
        elements.append(Element(box.path, columns, np.array(rows[k]), np.array(sides[k])))
        blocks.append(rng.normal(size=(len(rows[k]), len(columns))))
        dense[np.ix_(rows[k], columns)] += blocks[-1]
    pattern = Pattern(elements, dense.shape[1], count)
    return (
        Factor(pattern, blocks, np.zeros(dense.shape[1]), lambda: None, TaskPool(threads)),
        dense,
        rng,
    )


@pytest.mark.parametrize("seed", range(4))
def test_the_factor_alone_solves_the_normal_equations(seed):
    factor, dense, rng = system(seed)
    gradient = rng.normal(size=dense.shape[1])
    assert factor.solve(gradient) == pytest.approx(np.linalg.solve(dense.T @ dense, gradient))


def test_threads_change_no_bit():
    (one, dense, rng), (three, _, _) = system(1), system(1, threads=3)
    gradient = rng.normal(size=dense.shape[1])
    assert np.array_equal(one.solve(gradient), three.solve(gradient))


def test_least_squares():
    factor, dense, rng = system(0)
    target = rng.normal(size=len(dense))
    assert factor.least_squares(target) == pytest.approx(np.linalg.lstsq(dense, target)[0])


def test_the_faces_of_neighbours_add_up_to_those_of_the_boxes():
    whole = Box(np.zeros(2), np.ones(2))
    boxes = whole.divided([3, 2])
    boxes += boxes.pop(1).split({0: 0.5, 1: 0.25})
    overlaps = (
        (np.minimum(boxes[i].high, boxes[j].high) - np.maximum(boxes[i].low, boxes[j].low))[1 - k]
        for k, i, j in neighbours(boxes, whole, periodic=[0, 1])
    )
    assert sum(overlaps) == pytest.approx(sum(box.sides.sum() for box in boxes))
