"""The sparse solver, against NumPy's dense least squares."""

import numpy as np
import pytest

from pinnsweep.local.factor import Factor
from pinnsweep.local.partition import Box, neighbours
from pinnsweep.local.pattern import Element, Pattern
from pinnsweep.support.tasks import TaskPool

OWN, SHARED, FACE = 5, 2, 3


def system(seed, threads=1):
    """Random elements on a refined periodic grid, with two columns that several of them hold."""
    rng, whole = np.random.default_rng(seed), Box(np.zeros(2), np.ones(2))
    boxes = whole.divided([3, 2])
    for _ in range(3):
        boxes += boxes.pop(rng.integers(len(boxes))).split({0: 0.5, 1: 0.25})
    shared, count = [[] for _ in boxes], 4 * len(boxes)
    for _, *pair in neighbours(boxes, whole, periodic=[0]):
        for k, side in zip(pair, (1, -1), strict=True):
            shared[k].append((slice(count, count + FACE), side))
        count += FACE
    dense, elements = np.zeros((count, OWN * len(boxes) + SHARED)), []
    common = slice(OWN * len(boxes), dense.shape[1])
    for k, box in enumerate(boxes):
        columns = [common] * (k % 2) + [slice(OWN * k, OWN * (k + 1))]
        elements.append(Element(box.path, columns, [slice(4 * k, 4 * k + 4)], shared[k]))
    factor = Factor(Pattern(elements, dense.shape[1], count), TaskPool(threads))
    for element, block in zip(elements, factor.blocks, strict=True):
        block[:] = rng.normal(size=block.shape)
        rows = np.r_[*element.rows, *(part for part, _ in element.shared)]
        dense[np.ix_(rows, np.r_[*element.columns])] += block
    factor.factorise(np.zeros(dense.shape[1]), lambda: None)
    return factor, dense, rng


@pytest.mark.parametrize("seed", range(4))
def test_the_factor_alone_solves_the_normal_equations(seed):
    factor, dense, rng = system(seed)
    gradient = rng.normal(size=dense.shape[1])
    assert factor.solve(gradient) == pytest.approx(np.linalg.solve(dense.T @ dense, gradient))


def test_threads_change_no_bit(monkeypatch):
    monkeypatch.setattr("pinnsweep.local.factor.SMALLEST_TASK", 1)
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
