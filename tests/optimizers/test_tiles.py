"""The tiled algebra against NumPy's, on any number of threads, and its use in float32."""

import numpy as np
import pytest

from pinnsweep.optimizers import damped
from pinnsweep.optimizers.algebra import tiles
from pinnsweep.optimizers.algebra.host import HostAlgebra
from pinnsweep.optimizers.damped import DampedSystem
from pinnsweep.support.tasks import TaskPool


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiles, "GRAM_TILE", 24)
    monkeypatch.setattr(tiles, "FACTOR_TILE", 16)
    monkeypatch.setattr(tiles, "QR_TILE", 12)
    monkeypatch.setattr(tiles, "PANEL", 4)
    monkeypatch.setattr(tiles, "VECTOR_TILE", 500)
    monkeypatch.setattr(damped, "SINGLE_SIDE", 50)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(130, 89), (49, 49), (7, 1), (1, 1), (9, 2)])
def test_tiles_give_numpys_results_and_the_same_bits_on_any_threads(shape, order, dtype):
    tall = np.random.default_rng(0).normal(size=shape).astype(dtype, order=order)
    gram, v, r = tall.T @ tall, tall[0].copy(), tall[:, 0].copy()
    root = np.linalg.cholesky(gram + 3 * np.eye(len(gram))).T
    expected = np.triu(gram), root, tall @ v, r @ tall, np.trace(gram)

    def results(pool):
        found = tiles.gram(tall, pool)
        triangles = map(np.triu, (found, tiles.cholesky(found, 3.0, pool)))
        products = tiles.times(tall, v, pool), tiles.times(tall.T, r, pool)
        return *triangles, *products, tiles.squared_norm(tall, pool)

    alone = results(TaskPool())
    for found, right in zip(alone, expected, strict=True):
        np.testing.assert_allclose(found, right, atol=50 * np.finfo(dtype).eps * abs(right).max())
    for threads in (2, 5):
        assert all(map(np.array_equal, results(TaskPool(threads)), alone))


@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(130, 89), (49, 49), (14, 13), (7, 1), (1, 1), (9, 2)])
def test_a_tiled_qr_solves_the_damped_problem_alike_on_any_threads(shape, order, wide):
    generator = np.random.default_rng(1)
    tall = generator.normal(size=shape).copy(order)
    jacobian, before = tall.T if wide else tall, tall.copy()
    r, dampings = generator.normal(size=len(jacobian)), (2.0, 1e-20)

    def solutions(threads):
        solver = HostAlgebra(TaskPool(threads)).damped_qr(tall, wide)
        return [solver(damping)(r) for damping in dampings]

    alone = solutions(1)
    np.testing.assert_allclose(alone, [exact(jacobian, r, d) for d in dampings], atol=1e-10)
    assert np.array_equal(solutions(2), alone)
    assert np.array_equal(solutions(5), alone)
    assert np.array_equal(tall, before)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("row", [0, 40, 69])
def test_a_matrix_that_is_not_positive_definite_has_no_factor(row, threads):
    matrix = np.eye(70, order="F")
    matrix[row, row] = -1
    assert tiles.cholesky(matrix, 0.5, TaskPool(threads)) is None


def test_an_error_in_another_thread_is_raised():
    with pytest.raises(ZeroDivisionError):
        TaskPool(3).run([lambda: None, lambda: 1 / 0, lambda: None])


def graded(scale=1.0):
    generator = np.random.default_rng(3)
    left, _, right = np.linalg.svd(generator.normal(size=(150, 60)), full_matrices=False)
    jacobian = np.asfortranarray(scale * left * np.logspace(0, -9, 60) @ right)
    return jacobian, generator.normal(size=150), generator.normal(size=60)


def exact(jacobian, r, damping):
    left, singular, right = np.linalg.svd(jacobian, full_matrices=False)
    return -right.T @ (singular / (singular**2 + damping) * (left.T @ r))


@pytest.mark.parametrize(
    ("share", "scale", "floor", "single"),
    [
        (1e-4, 1, None, True),
        (2e-6, 1, None, True),
        (1e-9, 1, None, False),
        (1e-4, 1e25, None, False),
        (1e-4, 1e-25, None, False),
        (1e-8, 1, 0.0, False),  # float32 is tried, and given up
        (1e-9, 1, 0.0, False),
    ],
)
def test_float32_serves_only_where_it_loses_no_accuracy(share, scale, floor, single, monkeypatch):
    if floor is not None:
        monkeypatch.setattr(damped, "SINGLE_FLOOR", floor)
    jacobian, r, _ = graded(scale)
    system = DampedSystem(jacobian)
    expected = exact(jacobian, r, share * system.trace)
    error = system.solver(share * system.trace)(r) - expected
    assert np.linalg.norm(error) < 3e-6 * np.linalg.norm(expected)
    assert ("_gram" not in vars(system)) == single


@pytest.mark.parametrize("share", [1e-9, 1e-17])
@pytest.mark.parametrize("wide", [False, True])
def test_a_correction_solves_for_what_the_jacobian_did_not_foresee(wide, share):
    jacobian, r, v = graded()
    if wide:
        jacobian, r, v = jacobian.T, v, r
    system = DampedSystem(jacobian)
    expected = exact(jacobian, r - jacobian @ v, share * system.trace)
    error = system.solver(share * system.trace).again(v, r) - expected
    assert np.linalg.norm(error) < 1e-6 * np.linalg.norm(expected)
