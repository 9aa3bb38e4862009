"""What all tests share: one thread each, seeded property tests, a pool of workers, and the
`gpu` and `long` markers."""

import gc
import os
from contextlib import chdir, contextmanager

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

# Tests run on all cores already. This must precede the first import of NumPy or torch.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")  # as in workers

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hypothesis also tries the constants of whichever of our modules are imported, so its examples
# would depend on the order of the tests. There is no public switch for that.
providers._get_local_constants = lambda: providers._local_constants


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not item.get_closest_marker("long"))


def pytest_collection_finish():
    """Spare the collector the objects of torch and SymPy, which live to the end anyway."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def workplace(tmp_path_factory):
    """A folder, and a pool that works in it. Tests share it, since each start imports torch."""
    from pinnsweep.runner.pool import Pool

    class Lasting(Pool):
        def close(self):
            self.stop()

    folder, pool = tmp_path_factory.mktemp("workplace"), Lasting()
    with chdir(folder):
        pool.start()
    yield folder, pool
    Pool.close(pool)


@pytest.fixture(scope="session")
def sharing_workers(workplace):
    """A context in which commands and `pinnsweep.sweep` use that pool, from its folder.

    Its arguments are the problems to save there, by name.
    """

    @contextmanager
    def sharing_workers(**problems):
        folder, pool = workplace
        (folder / "conf/pde").mkdir(parents=True, exist_ok=True)
        for name, text in problems.items():
            (folder / f"conf/pde/{name}.yaml").write_text(text, encoding="utf-8")
        with chdir(folder), pytest.MonkeyPatch.context() as patch:
            for module in ("pinnsweep.cli", "pinnsweep.api"):
                patch.setattr(f"{module}.Pool", lambda: pool)
            yield folder

    return sharing_workers


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
