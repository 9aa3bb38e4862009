"""What must change a run's hash, and what must not."""

import pytest

from pinnsweep.runner import hashing
from pinnsweep.runner.command import Command
from pinnsweep.settings.declare import declared
from pinnsweep.settings.schema import NetSettings, Resolution, Settings, Stage

PROBLEM = """\
constants: {a: 1, b: 2}
domain: {x: [0, 1], y: [0, 1]}
equations: {main: u_xx + u_yy = a}
data: {probes: probes.csv}
"""
CHANGES = [
    *("width=33", "depth=4", "budget=500", "activation=sin", "init=he", "embedding=fourier"),
    *("adaptive=true", "net=kan"),
    *("factorize=true", "layer_norm=true", "dropout=0.1", "net=modified", "shape=32-32-16"),
    *("steps=4999", "lr=2e-3", "schedule=cosine", "warmup=5", "clip=1", "weight_decay=0.1"),
    *("dtype=float64", "max_seconds=5", "patience=5", "keep=best", "points=99", "batch=4"),
    *("boundary_points=9", "sampler=grid", "resample=5", "balance=ntk", "causal=1", "seed=1"),
    *("engine=torch", "device=cuda", "tf32=true", "optimizer=adamw", "optimizer.beta1=0.8"),
    *("tolerance=1e-3", "windows=2", "uncertainty=laplace", "points=auto"),
    "subdomains=2 net=local",
    *("pde.constants.a=1.5", "pde.scaling=none"),
    *("fourier_scale=3 embedding=fourier", "schedule=exponential"),
    *("decay_rate=0.5 schedule=exponential", "decay_steps=5 schedule=exponential"),
]


def configuration(settings):
    return hashing.Hasher().configuration(Resolution(settings, (), 0, 0, 0))


@pytest.fixture
def digest(compose, write):
    write("conf/pde/mine.yaml", PROBLEM)
    write("probes.csv", "x,y,u\n0,0,1\n")

    def digest(*words):
        (settings,) = compose("pde=mine", *words)
        return hashing.run_hash(configuration(settings), settings.seed)

    return digest


@pytest.mark.usefixtures("digest")
def test_every_setting_of_a_run_changes_it():
    def digest(*words):
        request, seed = command.job(["pde=mine", *words])
        return hashing.run_hash(configuration(request.settings), seed)

    command = Command([])
    hashed = {key for key, one in declared(NetSettings, Stage, Settings).items() if one.hashed}
    hashed.remove("start_from")  # it needs a store, as in test_start_from.py
    assert hashed <= {one.partition("=")[0] for one in CHANGES}
    assert len({digest(), *(digest(*one.split()) for one in CHANGES)}) == 1 + len(CHANGES)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("", "workers=7 outputs=elsewhere name=x cache=false stack=4 checkpoint_seconds=1"),
        ("", "log=tensorboard start_from=off"),
        ("", "shape=3x32 steps=5e3 lr=0.001 pde.constants.a=1.0"),
        ("", "fourier_scale=5 decay_rate=0.5 optimizer.momentum=0.1"),
        ("optimizer=lm", "optimizer=lm lr=0.1 clip=1"),
        ("width=8 seed=1", "seed=1 width=8"),
        ("device=cuda:0", "device=cuda:1"),
    ],
)
def test_spelling_and_what_does_not_apply_leave_it(digest, one, other):
    assert digest(*one.split()) == digest(*other.split())


def test_order_counts_only_where_it_changes_the_result(digest, write):
    before = digest()
    lines = PROBLEM.replace("a: 1, b: 2", "b: 2, a: 1").splitlines()
    write("conf/pde/mine.yaml", "\n".join(["# a comment", *reversed(lines)]))
    assert digest() == before
    write("conf/pde/mine.yaml", PROBLEM.replace("x: [0, 1], y: [0, 1]", "y: [0, 1], x: [0, 1]"))
    assert digest() != before


def test_a_data_files_content_counts_and_its_folder_does_not(digest, write, tmp_path):
    before = digest()
    (tmp_path / "probes.csv").rename(tmp_path / "conf/pde/probes.csv")
    assert digest() == before
    write("conf/pde/probes.csv", "x,y,u\n0,0,2\n")
    assert digest() != before


def test_the_users_source_counts(digest, write):
    write("conf/net/own.yaml", "_target_: hashed_net.Net")
    write("hashed_net.py", "from hashed_layers import Net")
    write("hashed_layers.py", "class Net: size = 1")
    before = digest("net=own")
    write("hashed_layers.py", "class Net: size = 2")
    assert digest("net=own") != before


def test_our_code_and_the_packages_versions_count(digest, monkeypatch):
    seen = {digest()}
    assert {"torch", "numba", "code"} <= hashing.versions().keys()
    monkeypatch.setattr(hashing.machine, "versions", lambda: {"torch": "1.0"})
    seen.add(digest())
    monkeypatch.setattr(hashing, "code_digest", lambda *_, without: "edited")
    assert len({*seen, digest()}) == 3


def test_training_aids_leave_runs_comparable_and_constants_do_not(digest, compose):
    def problem(*words):
        return hashing.Hasher().problem(compose("pde=mine", *words)[0])

    assert problem() == problem("pde.scaling=none", "pde.loss_weights.main=3", "width=5")
    assert problem() != problem("pde.constants.a=2")
