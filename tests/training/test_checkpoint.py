import numpy as np
import pytest

from pinnsweep.optimizers.names import OPTIMIZERS
from pinnsweep.training.checkpoint import Checkpoint, Interrupted
from pinnsweep.training.run import train

UNTIMED = {"seconds": 0, "cpu_seconds": 0}


class Impatient(Checkpoint):
    """Asks to stop at the given pause."""

    def __init__(self, path, pauses):
        super().__init__(path)
        self.pauses = pauses

    @property
    def due(self):
        self.pauses -= 1
        if self.pauses < 0:
            self.request_stop()
        return super().due


def assert_same(ours, theirs):
    assert vars(ours[0]) | UNTIMED == vars(theirs[0]) | UNTIMED
    np.testing.assert_equal(ours[1].state, theirs[1].state)
    np.testing.assert_equal(ours[1].history | {"seconds": 0}, theirs[1].history | {"seconds": 0})


@pytest.mark.parametrize(
    ("stages", "keys"),
    [
        *(([name], {"resample": 9}) for name in OPTIMIZERS),
        (["adam", "lbfgs"], {"balance": "annealing", "causal": 1.0, "keep": "best"}),
        (["adam", "lm"], {"sampler": "adaptive", "resample": 4, "patience": 4, "balance": "ntk"}),
        (["adam"], {"engine": "torch", "sampler": "torch", "resample": 1}),
        (["adam"], {"dropout": 0.2, "depth": 1}),
    ],
    ids=str,
)
def test_a_run_that_is_interrupted_again_and_again_ends_with_the_same_bits(
    settings, tmp_path, stages, keys
):
    chosen, interruptions = settings("heat", *stages, steps=24, **keys), 0
    while True:
        try:
            resumed = train(chosen, Impatient(tmp_path / "run.npz", pauses=7))
            break
        except Interrupted:
            interruptions += 1
    assert interruptions >= 3
    assert_same(resumed, train(chosen))


def test_a_run_goes_on_from_its_last_periodic_checkpoint(settings, tmp_path):
    chosen, path = settings(steps=500), tmp_path / "run.npz"
    whole = train(chosen, Checkpoint(path, every=0))
    one_pause_from_the_end = Impatient(path, pauses=1)
    assert_same(train(chosen, one_pause_from_the_end), whole)


def test_a_short_run_writes_nothing(settings, tmp_path):
    train(settings(), Checkpoint(tmp_path / "run.npz"))
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_that_is_cut_short_or_pickled_is_ignored(settings, tmp_path):
    checkpoint = Checkpoint(tmp_path / "run.npz", every=0)
    whole = train(settings(), checkpoint)
    checkpoint.path.write_bytes(checkpoint.path.read_bytes()[:1000])
    assert_same(train(settings(), checkpoint), whole)
    np.savez(checkpoint.path, w=np.array([{}]))
    assert checkpoint.load() is None
