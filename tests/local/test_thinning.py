"""A thinned rule has fewer points, and the same integrals of polynomials."""

from itertools import product

import numpy as np
import pytest

from pinnsweep.geometry.quadrature import Quadrature
from pinnsweep.local.thinning import thinned


@pytest.mark.parametrize("on_sphere", [False, True])  # on it, the polynomials are dependent
def test_integrals_stay_and_weights_are_positive(on_sphere):
    random = np.random.default_rng(0)
    x, weights = random.uniform(0.1, 1, (3000, 3)), random.uniform(0.5, 1, 3000) / 3000
    x /= np.linalg.norm(x, axis=1, keepdims=True) ** on_sphere
    fewer = thinned(Quadrature(x, x * on_sphere, weights), 5)
    assert len(fewer.x) < 600
    assert (fewer.weights > 0).all()
    for powers in (each for each in product(range(6), repeat=3) if sum(each) <= 5):
        true = weights @ (x**powers).prod(axis=1)
        assert fewer.weights @ (fewer.x**powers).prod(axis=1) == pytest.approx(true, abs=1e-11)
