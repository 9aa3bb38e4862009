"""How runs are shared among cores and GPUs, with stand-ins for the GPUs and for the workers."""

import os
from collections import Counter
from dataclasses import replace
from unittest.mock import Mock

import pytest

from pinnsweep.backends.torch import devices
from pinnsweep.backends.traits import Card
from pinnsweep.report.comparison import compare
from pinnsweep.report.runs import read_runs
from pinnsweep.runner import pool as pool_module
from pinnsweep.runner import schedule, sharing, worker
from pinnsweep.runner.calls import Call, Failure, Pending
from pinnsweep.runner.command import Command
from pinnsweep.runner.local_tasks import GpuShare
from pinnsweep.runner.plan import Planner
from pinnsweep.runner.pool import Pool, Slot
from pinnsweep.settings.schema import Options, Resolution, Settings
from pinnsweep.store.records import Store
from pinnsweep.store.sweeps import new_sweep, open_sweep
from pinnsweep.support import machine
from pinnsweep.support.errors import CaptureFailed, InputError

SMALL = Settings("p", {}, engine="native", device="cpu")
LARGE = replace(SMALL, engine="torch", device="cuda")
FUSED = replace(LARGE, engine="fused")
LARGE_CARD = Card(0, "large", "", False, 8e10, 227 * 1024, 132, 6.7e13, 3.3e13)


def cards(count, **changes):
    return [LARGE_CARD._replace(number=number, **changes) for number in range(count)]


@pytest.fixture(autouse=True)
def sixteen_cores(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 16)
    monkeypatch.setattr(machine, "workers", lambda memory=0: 16)


def runs(settings, seeds):
    resolution = Resolution(settings, (), 1, 1.0, 0, filling=132)
    return [Pending(f"{settings.engine}{seed}", seed, resolution) for seed in range(seeds)]


def handed_out(pending, gpus, *share):
    """Return the slots, and the assignments in the order that they were tried."""
    places, tried = [], []

    def run(queues, slots, tick):
        places.extend(slots)
        assert all(any(name in slot.queues for slot in slots) for name in queues)
        while queue := next(filter(None, queues.values()), None):
            call = queue.popleft()
            tried.append(call.argument)
            yield call, [one.run for one in call.argument.runs]

    pool, work = Mock(run=run, cards=lambda _: gpus), schedule.assignments(pending, Options())
    assert schedule.train(work, pool, None, Mock(), *share) == 0
    return places, tried


@pytest.mark.parametrize(("small", "workers", "threads"), [(40, 15, 1), (3, 3, 5)])
def test_small_runs_take_the_cores_that_a_gpu_leaves(small, workers, threads):
    places, tried = handed_out(runs(SMALL, small) + runs(LARGE, 4), cards(1))
    assert [slot.gpu for slot in places] == [0] + [None] * workers
    assert places[0].queues[-1] == "cpu"  # once the GPU's work is done
    assert {one.threads for one in tried if len(one.runs) == 1} == {threads}


def test_the_seeds_of_one_configuration_use_every_gpu_that_works():
    gpus = cards(4)
    gpus[0] = gpus[0]._replace(failure="it is taken")
    places, tried = handed_out(runs(LARGE, 30), gpus)
    assert [slot.gpu for slot in places] == [1, 2, 3]
    assert [len(one.runs) for one in tried] == [10, 10, 10]
    with pytest.raises(InputError, match="cuda:0 cannot be used, as it is taken"):
        handed_out(runs(replace(LARGE, device="cuda:0"), 1), gpus)
    with pytest.raises(InputError, match="need 5 GPUs, and this machine shows 4"):
        handed_out(runs(replace(LARGE, device="cuda:4"), 1), gpus)


@pytest.mark.parametrize(
    ("settings", "exclusive", "each"),
    [(FUSED, False, 4), (FUSED, True, 1), (LARGE, False, 1), (replace(FUSED, max_seconds=1), 0, 1)],
)
def test_only_fused_stacks_have_several_workers_on_a_gpu(settings, exclusive, each):
    places, _ = handed_out(runs(settings, 1000), cards(2, exclusive=exclusive))
    assert Counter(slot.gpu for slot in places) == {0: each, 1: each}


def test_local_tasks_see_the_commands_gpus_and_share_them_out(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3,5,7")
    equal, one_each = GpuShare.of({}, 2), GpuShare.of({"gpus_per_node": 1}, 5)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")  # as submitit leaves it
    equal.restore()
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "2,3,5,7"
    assert [one_each.numbers(task, range(4)) for task in range(5)] == [{0}, {1}, {2}, {3}, {0}]
    places, _ = handed_out(runs(LARGE, 8), cards(4), lambda usable: equal.numbers(1, usable))
    assert [slot.gpu for slot in places] == [2, 3]


def costing(settings, seconds, latency=None):
    return Resolution(settings, (), 1, seconds, 0, latency=latency or seconds)


def test_cores_and_gpus_end_together():
    choices = [(costing(SMALL, 100), costing(LARGE, 10))] * 250
    assert len(sharing.for_gpus(choices, [], cores=16, gpus=1)) == pytest.approx(100, abs=5)
    assert len(sharing.for_gpus(choices, [], cores=64, gpus=1)) == pytest.approx(34, abs=5)
    assert len(sharing.for_gpus(choices, [], cores=16, gpus=4)) == pytest.approx(192, abs=5)


def test_the_runs_that_gain_most_move_and_none_if_the_cores_are_quicker():
    little, much = ((costing(SMALL, 100), costing(LARGE, seconds)) for seconds in (90, 5))
    assert sharing.for_gpus([little, much, little], [], cores=3, gpus=1) == set()
    assert sharing.for_gpus([little, much, little, much], [], cores=3, gpus=1) == {1, 3}
    threaded = costing(SMALL, 100, latency=2), costing(LARGE, 5)
    assert sharing.for_gpus([threaded], [], cores=64, gpus=1) == set()
    assert sharing.for_gpus([threaded], [], cores=4, gpus=1) == {0}


class Here(Pool):
    """Resolves in this process, on a machine with these GPUs."""

    def __init__(self, gpus):
        super().__init__()
        self.gpus, self.probes = gpus, []

    def map(self, calls, workers):
        functions = worker.FUNCTIONS | {"probe": lambda n: self.probes.append(n) or self.gpus}
        return [functions[call.function](call.argument) for call in calls]

    def _end(self, slot):
        self._workers.pop(slot, None)

    def _fork(self):
        return pool_module._Worker(0, Mock(poll=lambda: False), Mock())


def planned(pool, folder, *words):
    command = Command(words)
    return Planner(Store(folder), pool, command.options, remote=False).plan(command.grid())


def test_a_large_sweep_is_shared_and_stays_one_row_and_a_small_one_leaves_the_gpu_alone(tmp_path):
    pool = Here(cards(1))
    assert {job.keys["device"] for job in planned(pool, tmp_path, "seed=0,1,2").jobs} == {"cpu"}
    assert not pool.probes
    plan = planned(pool, tmp_path, "seed=range(1000)")
    engines = Counter(job.keys["engine"] for job in plan.jobs)
    assert engines["fused"] > engines["native"] > 16
    assert f"device=auto gives {engines['fused']} of 1,000 runs to 1 GPU." in plan.notices
    sweep = new_sweep(Store(tmp_path), "shared")
    sweep.jobs = plan.jobs
    sweep.save()
    (comparison,) = compare(read_runs([open_sweep("shared", tmp_path)]), ())
    assert [len(row.runs) for row in comparison.rows] == [1000]

    begun = [next(job for job in plan.jobs[::-1] if job.keys["engine"] == e) for e in engines]
    for job in begun:
        Store(tmp_path).checkpoint(job.run).parent.mkdir(exist_ok=True)
        Store(tmp_path).checkpoint(job.run).touch()
    again = planned(Here(cards(8)), tmp_path, "seed=range(2000)")
    assert {job.run for job in begun} <= again.pending.keys()
    assert pool.probes == [None]


def test_slow_stacks_get_only_the_share_that_they_can_finish(tmp_path):
    """An H200 took 128 s for these runs with the torch engine, and its 16 cores took 19.5 s."""
    plan = planned(Here(cards(1, shared_bytes=0)), tmp_path, "seed=range(1000)")
    moved = sum(job.keys["device"] == "cuda" for job in plan.jobs)
    assert 50 < moved <= 1000 * 19.5 / 128


def test_each_gpu_is_tried_once_and_only_if_it_is_wanted():
    pool = Here(cards(3))
    assert [bool(card.failure) for card in pool.cards(["cuda:1", "cpu"])] == [True, False, True]
    pool.cards(["cuda:1"])
    assert pool.cards(["cuda"]) == pool.cards(["cuda:2"]) == cards(3)
    assert pool.probes == [{1}, None]


def sent(pool, slot):
    return pool._workers[slot].connection.send.call_args.args[0]


def test_workers_without_a_gpu_of_their_own_spread_over_all_as_those_of_solve_do():
    pool, wanted = Here(cards(3)), ["cuda", "cpu", "cuda", "cuda", "cuda", "cuda:2"]
    assert pool.most_workers(wanted) > 100
    for number, device in enumerate(wanted):
        pool._hand(Slot(number), Call("train_slice", None, device))
    assert [sent(pool, Slot(number))[1] for number in range(6)] == [0, None, 1, 2, 0, 2]
    assert Here(cards(2, exclusive=True)).most_workers(wanted[:2]) == 2


def test_after_a_failed_capture_a_new_worker_takes_the_steps_eagerly(monkeypatch, capsys):
    def train(_):
        if devices._capturing:
            raise CaptureFailed("not permitted")
        return "trained"

    def answer():
        connection = Mock(recv=Mock(side_effect=[sent(pool, slot), EOFError]))
        with monkeypatch.context() as patch:  # what a worker changes in its process
            for name in ("sys", "faulthandler", "_listeners", "signal"):
                patch.setattr(worker, name, Mock())
            worker.serve(connection)
        pool._workers[slot].connection.recv.return_value = connection.send.call_args.args[0]
        return connection.send.call_args.args[0], list(pool._collect(slot))

    monkeypatch.setitem(worker.FUNCTIONS, "train", train)
    monkeypatch.setattr(devices, "_capturing", True)
    pool, slot, call = Here([]), Slot(0), Call("train", None)
    pool._hand(slot, call)
    first = pool._workers[slot]
    failure, ended = answer()
    assert isinstance(failure, Failure) and not ended and pool._workers[slot] is not first
    assert answer()[1] == [(call, "trained")]
    assert "steps are taken eagerly: not permitted" in capsys.readouterr().err


def test_workers_keep_torch_from_compiling_with_triton(monkeypatch):
    monkeypatch.delenv("TORCH_DISABLE_NATIVE_JIT", raising=False)
    monkeypatch.setattr(pool_module.subprocess, "Popen", start := Mock())
    (pool := Pool()).start()
    pool._control.close()
    assert start.call_args.kwargs["env"]["TORCH_DISABLE_NATIVE_JIT"] == "1"
