"""`solve`, with its workers in this process and a clock that counts its own readings."""

from dataclasses import replace
from functools import partial
from itertools import chain, count, repeat
from math import pi
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import pinnsweep
from pinnsweep import InputError
from pinnsweep.cli import sweep as cli
from pinnsweep.report.contents import Report
from pinnsweep.runner import session, solve_work, worker
from pinnsweep.runner.calls import Outcome, Survey
from pinnsweep.runner.command import Command
from pinnsweep.runner.contender import Contender, round_sizes
from pinnsweep.runner.portfolio import Portfolio
from pinnsweep.runner.solve import Contest
from pinnsweep.settings.schema import Settings
from pinnsweep.store.result import Result
from pinnsweep.store.sweeps import Job, open_sweep
from pinnsweep.training import local_run
from pinnsweep.training.checkpoint import Checkpoint
from pinnsweep.training.resolve import resolve
from pinnsweep.training.run import train
from pinnsweep.training.steering.controllers import PdeController
from pinnsweep.training.time_slice import TimeSlice

ARCH = """
constants: {c: 2}
domain: {x: [0, 1]}
equations: {bend: u_xx = -c*exp(x)}
conditions: {left: u = 0 at x = 0, right: u = 0 at x = 1}
exact: {u: c*(1 - exp(x) + x*(exp(1) - 1))}
"""
DECAY = "{domain: {t: [0, 2]}, equations: {decay: u_t = -u}, conditions: {start: u = 1 at t = 0}}"
FIELD = """
shared: {init: glorot, points: 32}
networks: [{shape: 1x1}, {shape: 1x6}, {shape: 2x4}, {shape: 1x2}]
"""


class InProcess:
    """A pool without processes. `turns` are the turns that it has run."""

    def __init__(self):
        self.turns = []

    def map(self, calls, workers):
        return [worker.FUNCTIONS[call.function](call.argument) for call in calls]

    def run(self, queues, slots, tick=None):
        while queues["cpu"]:
            call = queues["cpu"].popleft()
            self.turns += [call.argument] * (call.function == "train_slice")
            yield call, *self.map([call], 1)

    def cards(self, devices):
        return []

    def most_workers(self, devices):
        return float("inf")

    def stop(self):
        pass


@pytest.fixture
def solve(write, monkeypatch, capsys):
    """Return the exit code, the sweep and the printed text. A step takes a quarter of a second."""
    write("conf/pde/arch.yaml", ARCH)
    write("conf/pde/decay.yaml", DECAY)
    write("conf/field/default.yaml", FIELD)
    clock = partial(next, count(step=0.25))
    monkeypatch.setattr(worker, "TimeSlice", partial(TimeSlice, clock=clock))
    monkeypatch.setattr(local_run, "LOOK_SECONDS", 1e9)
    monkeypatch.setattr(session, "Contest", partial(Contest, clock=clock))

    def solve(*words):
        solve.pool = InProcess()
        code = cli.run(["workers=1", "time_limit=80", *words], solve.pool, "solve")
        return code, open_sweep(None), " ".join(capsys.readouterr().out.split())

    return solve


def test_it_finds_the_better_networks_and_estimates_their_error(solve):
    code, sweep, text = solve("pde=arch")
    rows, (answer,) = pinnsweep.results(), sweep.answers
    assert code == 0
    assert [turn.last for turn in solve.pool.turns][:5] == [False] * 4 + [True]
    assert rows.width[0] in {6, 4}
    assert rows.error_estimate.notna().tolist() == [True, False, False, False]
    assert rows.error_estimate[0] == pytest.approx(rows.centered_l2[0], rel=0.3)
    assert rows["estimate.u"][0] < 1e-4
    assert rows.run[0] == answer.run
    assert f"pinnsweep predict {answer.run} POINTS.csv" in text
    assert "true error" in text
    assert pinnsweep.load(answer.run)([[0.5]]).item() == pytest.approx(0.42084, abs=1e-4)
    # The printed command names the very run, whether or not the clock has cut it short.
    assert " ".join(answer.command) in text
    (job,) = (
        session.Session(Command(answer.command), InProcess())
        .plan(Command(answer.command).grid())
        .jobs
    )
    assert (job.run, job.cached) == (answer.run, True)


def test_a_wrong_exact_solution_changes_neither_the_choice_nor_the_estimate(solve):
    right = solve("pde=arch", "shape=1x6", "time_limit=20")[1].answers[0]
    _, sweep, text = solve("pde=arch", "shape=1x6", "time_limit=20", "pde.exact.u=x", "cache=false")
    (wrong,) = sweep.answers
    assert right.error_estimate == wrong.error_estimate < 1e-2
    assert "The true error is over 10 times the estimate" in text


def test_one_held_network_needs_no_other_to_be_vouched_for(solve):
    code, sweep, text = solve("pde=arch", "shape=1x5", "seed=7", "steps=20")
    assert code == 0
    assert [(job.keys["width"], job.keys["seed"]) for job in sweep.jobs] == [(5, 7)]
    assert "max_seconds" not in text


WITH_LOCAL = "{shared: {init: glorot}, networks: [{net: local, budget: 400}, {shape: 1x6}]}"


def test_local_networks_come_first_and_nothing_is_trained_once_they_are_done(solve, write):
    write("conf/field/default.yaml", WITH_LOCAL)
    code, sweep, text = solve("pde=arch")
    assert (code, [job.keys["net"] for job in sweep.jobs], len(solve.pool.turns)) == (
        0,
        ["local"],
        1,
    )
    assert "u to about" in text
    assert [job.keys["net"] for job in solve("pde=arch", "depth=1", "steps=9")[1].jobs] == ["mlp"]


def test_a_problem_that_local_networks_refuse_goes_to_the_others(solve, write):
    write("conf/field/default.yaml", WITH_LOCAL)
    write(
        "conf/pde/family.yaml",
        "{domain: {x: [0, 1]}, parameters: {a: [1, 1.1], b: [1, 1.1], c: [1, 1.1]},"
        " equations: {bend: u_xx = a*b*c}, conditions: {ends: u = 0 on boundary}}",
    )
    code, sweep, text = solve("pde=family", "steps=40", "points=100", "engine=torch")
    assert (code, [job.keys["net"] for job in sweep.jobs]) == (0, ["mlp"])
    assert "weaker evidence" in text


def test_other_starts_find_the_other_solutions_of_a_buckled_rod(solve, write):
    write("conf/field/default.yaml", WITH_LOCAL)
    code, sweep, text = solve(
        "pde=arch", "pde.equations.bend=u_xx + 15*sin(u) = -0.1", "~pde.exact"
    )
    (answer,) = sweep.answers
    middles = [pinnsweep.load(run)([[0.5]]).item() for run in (answer.run, *answer.others)]
    assert code == 0
    assert sorted(middles) == pytest.approx([-1.73, -0.025, 1.76], abs=0.01)
    assert all(f"run {run}, in which u reaches" in text for run in answer.others)


def test_a_quantity_is_estimated_without_a_reference(solve):
    words = "+pde.define.slope=u_x", "+pde.score=[slope]", "~pde.exact"
    (answer,) = solve("pde=arch", "shape=1x5", "steps=20", *words)[1].answers
    x = torch.linspace(0, 1, 2001, dtype=torch.float64)[:, None]
    found = pinnsweep.load(answer.run)(x)[:, 1].detach().numpy()
    error = np.sqrt(np.mean((found - 2 * (np.e - 1 - np.exp(x.numpy()[:, 0]))) ** 2))
    assert answer.errors["slope"] == pytest.approx(error, rel=0.3)


@pytest.mark.parametrize(("order", "factor"), [(2, 10), (0.1, None), (0, None)])
def test_more_time_is_suggested_only_if_the_rate_of_gain_would_do(order, factor):
    seconds = np.array([1.0, 2, 4, 8])
    history = {"seconds": seconds, "loss": seconds ** (-2 * order)}
    record = SimpleNamespace(artifacts=lambda _: SimpleNamespace(history=history))
    assert solve_work._more_time(record, error=1.0) == pytest.approx(factor)


def test_a_final_that_ends_worse_leaves_the_trial_standing():
    one = Contender((), Job({}, "problem"), Settings("own", {}), pending=None)
    for run, residual in (("trial", 1e-4), ("final", 1e-2)):
        one.note(Outcome(run), SimpleNamespace(run=run, result=Result("ok", residual=residual)))
    assert (one.job.run, list(one.runs)) == ("trial", ["trial", "final"])


def test_each_problem_has_its_own_answer(solve):
    _, sweep, _ = solve("pde=arch", "pde.constants.c=1,2", "shape=1x5", "steps=15")
    assert pinnsweep.results().dropna(subset="error_estimate")["pde.constants.c"].tolist() == [1, 2]
    assert [table.title[:9] for table in Report([sweep]).tables] == ["arch, c=1", "arch, c=2"]


def test_an_initial_value_problem_is_checked_by_an_integrator(solve):
    code, sweep, text = solve("pde=decay", "shape=1x6", "tolerance=1e-5")
    times = np.linspace(0, 2, 2001)
    values = pinnsweep.load(sweep.answers[0].run)(times[:, None]).detach().numpy()[:, 0]
    error = np.linalg.norm(values - np.exp(-times)) / np.exp(-times).std() / len(times) ** 0.5
    assert (code, len(sweep.jobs)) == (0, 1)
    assert sweep.answers[0].error_estimate == pytest.approx(error, rel=1e-3)
    assert "classical integrator" in text
    assert "true error" not in text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["+pde.conditions.also=u = 1 at x = 1"], "the equations and conditions conflict"),
        (["pde.constants.c=0", "pde.equations.bend=u_xx = -pi^2*u"], "may be wrongly posed"),
        (["time_limit=1"], "the best solution's u is off by about"),
        (["pde=decay", "steps=0", "windows=1"], "which is more than its variation"),
    ],
)
def test_it_says_why_it_cannot_vouch(solve, words, cause):
    code, _, text = solve("pde=arch", "shape=1x5", "steps=20", *words)
    assert code == 1
    assert "Cannot vouch for any solution" in text
    assert cause in text
    assert pinnsweep.results().error_estimate.isna().all()


@pytest.mark.parametrize(
    ("words", "field", "message"),
    [
        (["pde=xor"], FIELD, "plain fit"),
        (["via=local"], FIELD, "takes no launcher"),
        (["time_limit=off"], FIELD, "needs one"),
        (["field=defualt"], FIELD, "Unknown field 'defualt'. Did you mean 'default'"),
        ([], "network: []", "default.yaml: A portfolio has no key 'network'"),
        ([], "networks: [3x16]", "'3x16' is no network"),
        ([], "networks: [{widht: 3}]", "Did you mean 'width'"),
        ([], "networks: [{width: [3, 4]}]", "several values"),
        ([], "networks: [{frequencies: -1}]", "frequencies=-1 is not valid"),
        ([], "networks: [{pde: heat}]", "no setting of a network"),
    ],
)
def test_bad_input_is_refused_before_training(solve, write, words, field, message):
    write("conf/field/default.yaml", field)
    with pytest.raises(InputError, match=message):
        solve("pde=arch", *words)
    assert not solve.pool.turns


def test_turns_continue_a_run_bit_for_bit(write, tmp_path):
    write("conf/pde/decay.yaml", DECAY)
    words = ["pde=decay", "optimizer=auto", "shape=1x4", "windows=3", "steps=8"]
    settings = resolve(Command(words).grid()[0][0].settings).settings
    whole, artifacts = train(settings)
    checkpoint, turns = Checkpoint(tmp_path / "run.npz"), []
    while not turns or turns[-1].cut:
        turns.append(TimeSlice(8, clock=partial(next, count())))
        result, found = train(settings, checkpoint, time_slice=turns[-1])
        assert len(turns) < 10
    assert [turns[0].covered, turns[-1].covered] == [pytest.approx(1 / 3), None]
    assert result.steps == whole.steps
    assert all(np.array_equal(found.state[name], array) for name, array in artifacts.state.items())


@pytest.mark.parametrize(("setup", "compiled", "steps"), [(0, 0, 9), (6, 0, 3), (30, 1, 7)])
def test_compiling_is_off_the_clock_and_other_setting_up_is_not(setup, compiled, steps):
    clock, compilations = chain([0], count(setup)), chain([0], repeat(compiled))
    turn = TimeSlice(10, clock=partial(next, clock), compilations=partial(next, compilations))
    turn.begin(PdeController(0, is_fixed=True))
    assert sum(1 for _ in iter(turn.is_over, True)) == steps


@pytest.mark.parametrize("compiled", [0, 1])
def test_compiling_the_sparse_solver_is_off_the_clock(compiled):
    clock, compilations = iter([0, 3]), iter([0, 0, compiled])
    turn = TimeSlice(10, clock=partial(next, clock), compilations=partial(next, compilations))
    turn.compile(lambda: None)
    assert (turn.delay, turn.end) == (3 * compiled, 10 + 3 * compiled)


def test_a_last_turn_shares_its_time_among_the_windows(write):
    write("conf/pde/decay.yaml", DECAY)
    words = ["pde=decay", "optimizer=auto", "shape=1x4", "windows=3"]
    settings = resolve(Command(words).grid()[0][0].settings).settings
    turn = TimeSlice(45, last=True, clock=partial(next, count()))
    result, _ = train(settings, time_slice=turn)
    assert (turn.cut, turn.covered, result.windows) == (True, None, 3)
    assert 30 < result.steps < 45


def test_a_run_that_is_cut_between_windows_keeps_its_network_of_the_whole_span(write, tmp_path):
    write("conf/pde/decay.yaml", DECAY)
    words = ["pde=decay", "optimizer=auto", "shape=1x2", "steps=10"]
    settings = resolve(Command(words).grid()[0][0].settings).settings
    whole, _ = train(replace(settings, windows=1))
    checkpoint = Checkpoint(tmp_path / "run.npz")
    for seconds in (15, 1):  # the second turn has it from the checkpoint
        turn = TimeSlice(seconds, clock=partial(next, count()))
        result, _ = train(settings, checkpoint, time_slice=turn)
        assert (result.windows, result.residual) == (1, whole.residual)
        assert result.steps > whole.steps
        assert 0 < turn.covered < 1


def test_the_users_keys_are_held_or_swept(write):
    write(
        "conf/field/own.yaml",
        "networks: [{shape: 'modified:3x9'}, {budget: 90, activation: sin, frequencies: 2}]",
    )

    def members(*grid, held=()):
        found = Portfolio("own").words(
            [words.split() for words in grid], held, Survey(2, {"x": 50})
        )
        return [set(words) - {"optimizer=auto"} for words in found]

    sine = {"activation=sin", "pde.scaling.x=0.01"}
    assert members("") == [{"net=modified", "shape=3x9"}, {"budget=90", *sine}]
    assert members("width=4", "width=5") == [
        {"net=modified", "depth=3", "width=4"},
        {"net=modified", "depth=3", "width=5"},
        {"width=4", *sine},
        {"width=5", *sine},
    ]
    assert members("shape=kan:2x3") == [{"shape=kan:2x3"}, {"shape=kan:2x3", *sine}]
    assert members("", held=["activation"])[1] == {"budget=90", "pde.scaling.x=0.01"}


@pytest.mark.parametrize("coordinates", [1, 2])
def test_the_shipped_field_is_valid(write, coordinates):
    command = Command(["pde=heat"])
    members = Portfolio("default").words([["pde=heat"]], (), Survey(coordinates, {"x": 50}))
    first, *_, last = (command.job(words)[0].settings for words in members)
    assert (first.net.is_local, last.optimizer) == (True, "auto")


@pytest.mark.parametrize(
    ("start", "source", "scaling", "waves"),
    [
        ("sin(pi*x/2)", "0", "auto", {}),
        ("293 + sin(10*pi*x)", "0", "auto", {"x": 10 * pi}),
        ("sin(pi*x) + sin(8*pi*x)/2", "1e-9*cos(40*t)", "auto", {"x": 8 * pi, "t": 40}),
        ("sin(8*pi*x)", "cos(40*t)", "{x: 1}", {"t": 40}),
    ],
)
def test_frequencies_are_read_off_conditions_and_sources(write, start, source, scaling, waves):
    write(
        "conf/pde/bar.yaml",
        f"domain: {{x: [0, 2], t: [0, 3]}}\nequations:\n  heat: u_t = u_xx + {source}\n"
        f"conditions:\n  start: u = {start} at t = 0\n  ends: u_x = 0 on boundary\n"
        f"scaling: {scaling}",
    )
    survey = worker.FUNCTIONS["survey"](Command(["pde=bar"]).grid()[0][0].settings)
    assert survey.wavenumbers == pytest.approx(waves, rel=0.15)


def test_the_field_grows_with_cores_and_time():
    assert round_sizes(12, 1, workers=2, seconds=15) == [2]
    assert round_sizes(12, 1, workers=2, seconds=55) == [4, 2]
    assert round_sizes(12, 1, workers=2, seconds=300) == [12, 6, 3, 2]
    assert round_sizes(12, 1, workers=8, seconds=55) == [12, 6, 4]
    assert round_sizes(36, 3, workers=2, seconds=15) == [3, 2]  # each of the user's values


@pytest.mark.parametrize(
    ("rate", "error", "words"),
    [
        ("k*u", "", "includes the uncertainty that the readings leave"),
        ("k*u", ", error: 0.1", "includes the uncertainty that the readings leave"),
        ("k", ", error: 0.1", "does not fit the readings within their stated errors"),
        ("-k*t", "", "the misfit is systematic"),
    ],
)
def test_noise_is_no_failure_but_a_wrong_model_is(solve, write, rate, error, words):
    t = np.linspace(0, 2, 60)
    u = np.random.default_rng(0).normal(np.exp(-2 * t), 0.1)
    write("conf/pde/u.csv", "t,u\n" + "\n".join(map("{},{}".format, t, u)))
    problem = DECAY.replace("-u", f"-({rate})").removesuffix("}")
    write(
        "conf/pde/noisy.yaml",
        f"{problem}, unknowns: {{k: 1}}, data: {{d: {{file: u.csv{error}}}}}}}",
    )
    write(
        "conf/field/default.yaml",
        "{shared: {optimizer: auto}, networks: [{shape: 1x6}, {shape: 2x4}]}",
    )
    code, _, text = solve("pde=noisy")
    assert words in text
    assert code == ("fit" in words)
