"""What the printed table says, read as a user reads it."""

import math
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest
from rich.cells import cell_len

from pinnsweep.report.commands import finish, report
from pinnsweep.report.contents import Report
from pinnsweep.support.errors import InputError

INF = math.inf


@pytest.fixture
def printed(capsys):
    """The text report, checked for its width and with its line breaks taken out."""

    def read(*sweeps):
        report([str(sweep.folder) for sweep in sweeps])
        text = capsys.readouterr().out
        assert max(map(cell_len, text.splitlines())) <= 100
        return " ".join(text.replace("\\\n", "").split())

    return read


def cells(*sweeps):
    return {column.header: column.marked() for column in Report(sweeps).tables[0].columns}


def test_three_seeds_are_shown_and_name_no_winner(maker, printed):
    sweep = maker(command=["-m", "width=32,45", "seed=0,1,2", "cache=false"])
    sweep.add([1.2e-2, INF, 0.7], seconds=0.25).add([3e-6, 1e-6, 2e-6], {"width": 45}, weights=4276)
    sweep = sweep.save("width", "seed")
    assert cells(sweep) == {
        "width": ["45", "32"],
        "weights": ["4276", "2209"],
        "seed 0": ["3.0e-6", "1.2e-2"],
        "seed 1": ["1.0e-6", "diverged"],
        "seed 2": ["2.0e-6", "7.0e-1"],
        "median": ["2.0e-6", "7.0e-1"],
        "vs best": ["1.0x", "350000x"],
        "failed": ["0/3", "2/3"],
        "s/run": ["0.50 *", "0.25 *"],
    }
    text = printed(sweep)
    assert "wins" not in text
    assert "1 run diverged, at step 31" in text
    assert "3 seeds do not settle which is best" in text
    assert text.endswith("pinnsweep -m width=32,45 seed='range(10)'")


def test_a_winner_is_named_and_not_its_equal(maker, printed, around):
    lowest = around(1e-3, 20)
    sweep = maker().add(lowest, {"net": "modified"}).add(around(1e-1, 20))
    assert "net=modified wins, with a median error of" in printed(sweep.save("net"))
    assert re.fullmatch(r"\d\.\de-4 to \d\.\de-3", cells(sweep.sweep)["95% interval"][0])
    text = printed(sweep.add([1.05 * error for error in lowest], {"net": "pirate"}).save("net"))
    assert "wins" not in text
    assert "beats 1 other, but cannot be told from net=" in text
    assert [cell.endswith("=") for cell in cells(sweep.sweep)["vs best"]] == [False, True, False]
    assert text.endswith("seed='range(40)'")


def test_tests_that_cannot_succeed_are_skipped(maker, printed, around):
    sweep = maker()
    for width in range(1, 9):
        sweep.add(around(10.0**-width, 6), {"width": width})
    assert "it takes at least 7 seeds to tell 8 rows apart" in printed(sweep.save("width"))


@pytest.mark.parametrize(
    ("seeds", "expected"),
    [([100, 101], "seed=range(100,110)"), ([1, 42], "seed=1,42,43,44,45,46,47,48,49,50")],
)
def test_the_command_keeps_the_seeds_already_trained(maker, printed, seeds, expected):
    command = ["net=mlp,modified", "pde.equations.e='u_xx = $x'", *(f"k{i}=1,2" for i in range(20))]
    sweep = maker(command=[*command, "++seed=7"])
    for seed in seeds:
        sweep.add([0.1], first=seed).add([0.2], {"net": "modified"}, first=seed)
    typed = printed(sweep.save("net")).partition("finished runs: ")[2]
    assert shlex.split(typed) == ["pinnsweep", *command, expected]


def test_an_unfinished_sweep_counts_out_of_runs_planned(maker, printed, around):
    sweep = maker(command=["depth=3,4"]).add([*around(1e-5, 8), None, "crash"])
    sweep = sweep.add(around(0.1, 10), {"depth": 4}).add(10 * [None], {"depth": 5}).save("depth")
    assert cells(sweep)["failed"] == 3 * ["0/10"]
    assert cells(sweep)["done"] == ["8/10", "10/10", "0/10"]
    text = printed(sweep)
    assert "results for 18 of 30 runs, so it names no winner" in text
    assert re.search(r"1 run crashed \(MemoryError\). See \S+traceback.txt", text)


def test_one_missing_run_withholds_the_winner(maker, around):
    sweep = maker().add([*around(1e-5, 9), None]).add(around(0.1, 10), {"depth": 4}).save("depth")
    assert not Report([sweep]).tables[0].has_winner


def test_nothing_wins_when_everything_diverges(maker, printed):
    sweep = maker().add(6 * [INF]).add(6 * [INF], {"depth": 4}).save("depth")
    assert "Nothing wins" in printed(sweep)


@pytest.mark.parametrize(
    ("rows", "swept", "expected"),
    [
        ([{"optimizer": "lm", "steps": 300}, {}], ["optimizer"], ["optimizer"]),
        ([{"optimizer": "lm", "steps": 300}, {}], ["steps"], ["optimizer", "steps"]),
        ([{"embedding": "fourier", "fourier_scale": 2}, {"embedding": "none"}], [], ["embedding"]),
        ([{"net": "modified", "width": 26}, {"depth": 2}], ["shape"], ["net", "shape"]),
        ([{"shape": "40-20", "width": None}, {}], [], ["shape"]),
        ([{"budget": 99, "depth": 2, "width": 8}, {"budget": 99}], ["depth"], ["depth", "width"]),
        ([{"lr": 0.1}, {"lr": 0.2}], [], ["lr"]),
    ],
)
def test_only_the_settings_that_differ_have_a_column(maker, rows, swept, expected):
    sweep = maker()
    for keys in rows:
        sweep.add([0.1], keys)
    headers = list(cells(sweep.save(*swept)))
    assert headers[: headers.index("weights")] == expected


def test_a_wide_table_is_folded_and_loses_nothing(maker, printed):
    sweep = maker()
    for n in (1, 2):
        keys = {f"a_rather_long_key_{i}": f"日本語_{n}_{i}" for i in range(7)}
        sweep.add([n * 1e-3, 2e-3, INF, 4e-3, 5e-3], keys, unknowns={"D": 0.25 * n})
    text = printed(sweep.save(*keys))
    assert all(cell in text for column in cells(sweep.sweep).values() for cell in column)


def test_each_problem_has_its_table_and_ratios_join_them(maker, printed):
    sweep = maker()
    for c, mlp, modified in [(1, 1e-3, 2e-3), (4, 0.08, 0.01)]:
        sweep.add([mlp], {"pde.constants.c": c}, problem=str(c))
        sweep.add([modified], {"pde.constants.c": c, "net": "modified"}, problem=str(c))
    text = printed(sweep.save("net", "pde.constants.c"))
    assert "poisson, c=1: relative L2 error" in text
    assert "poisson, c=4: relative L2 error" in text
    assert text.count("does not settle") == 2
    assert text.count("seed='range(10)'") == 1
    assert "modified 1.4x 2.0x 1/2 mlp 2.8x 8.0x 1/2" in text


def test_merging_counts_a_seed_once_and_keeps_machines_apart(maker, printed):
    ours = maker().add([0.1, 0.2, None], seconds=1.0).add([0.3] * 3, {"depth": 4}).save("depth")
    theirs = maker("copy", hardware="Other CPU").add([0.4, 0.4, 0.3, 0.4], seconds=90.0)
    theirs = theirs.add([1e-3], {"depth": 5}, seconds=0.11).save("depth")
    theirs.jobs[0].keys["shape"] = "3x32"  # the same network, spelt another way
    table = cells(ours, theirs)
    assert [table[f"seed {seed}"][1] for seed in range(4)] == [
        "1.0e-1",
        "2.0e-1",
        "3.0e-1",
        "4.0e-1",
    ]
    assert table["s/run"] == ["0.11 ?", "1.00 *", "0.50 *"]
    assert "? timed on Other CPU" in printed(ours, theirs)


@pytest.mark.parametrize("edit", [{"source": "new"}, {"statement": {"loss_weights": {"ends": 10}}}])
def test_merging_keeps_runs_from_before_and_after_an_edit_apart(maker, edit):
    before, after = maker(name="before").add([0.2, 0.2]), maker("copy", name="after")
    vars(after).update(edit)
    table = cells(before.save(), after.add([0.1, 0.1]).save(), before.sweep)
    assert (table["sweep"], table["median"]) == (["after", "before"], ["1.0e-1", "2.0e-1"])


def test_times_of_two_engines_are_not_averaged(maker):
    slow = {2: {"engine": "torch", "seconds": 20.0}, 3: {"engine": "torch", "seconds": 20.0}}
    table = cells(maker().add([0.1] * 4, each=lambda seed: slow.get(seed, {})).save())
    assert (table["engine"], table["s/run"]) == (["native"], ["0.50"])


@pytest.mark.parametrize(
    ("figures", "phrases"),
    [
        ({"rel_l2": None, "residual": 0.7}, ["ranked by residual", "7.0e-1 1/1"]),
        ({"fit": True, "nll": -0.25, "accuracy": 0.975}, ["ranked by nll", "-0.250", "97.5%"]),
        ({"absolute": ["u"], "field_errors": {"u": 0.1}}, ["poisson: absolute error"]),
        ({"absolute": ["v"], "field_errors": {"u": 0.1, "v": 0}}, ["v is zero", "worst field"]),
        ({"unknowns": {"D": 0.49993}, "unknown_errors": {"D": 1.4e-4}}, ["0.49993 1.4e-4"]),
        ({"rel_l2": 0.9}, ["1/1", "nothing here solves the problem yet"]),
        ({"stack": 16}, ["stacks of up to 16, whose runs share the stack's time equally"]),
        ({"stopped": "time ran out"}, ["1 run stopped early: time ran out."]),
    ],
)
def test_the_table_says_what_its_figures_are(maker, printed, figures, phrases):
    text = printed(maker().add([0.1], **figures).save())
    assert [phrase for phrase in phrases if phrase not in text] == []


def test_a_fit_without_held_out_rows_does_not_claim_any(maker, printed):
    made = maker()
    made.statement = {"data": {"d": "d.csv"}}
    text = printed(made.add([0.1], fit=True, nll=-5.0).save())
    assert "of the training rows" in text and "rewards overfitting" in text
    assert "held-out" not in text


def test_a_huge_difference_in_nll_is_written_with_an_exponent(maker, printed):
    made = maker().add([0.1], fit=True, nll=0.5).add([0.1], {"width": 8}, fit=True, nll=9e24)
    assert "9.00e+24 +9.00e+24" in printed(made.save())


def test_a_diverged_run_counts_in_the_error_of_a_constant_and_in_accuracy(maker):
    def found(seed):
        return {} if seed else {"unknowns": {"D": 0.5}, "unknown_errors": {"D": 0.1}, "accuracy": 1}

    table = cells(maker().add([0.1, INF, INF], each=found).save())
    assert (table["error.D"], table["accuracy"]) == (["diverged"], ["0.0%"])


def test_every_run_that_stopped_early_is_counted(maker, printed):
    text = printed(maker().add([0.1] * 5, each=lambda seed: {"stopped": f"cause {seed}"}).save())
    assert "2 runs stopped early for other reasons" in text


@pytest.mark.parametrize(
    ("residual", "offset", "warned"), [(1e-5, 1.0, True), (1e-5, 1e-4, False), (0.2, 1.0, False)]
)
def test_solved_seeds_that_disagree_are_a_warning(maker, printed, residual, offset, warned):
    def each(seed):
        return {"fingerprint": {"p": (np.sin(np.arange(30)) + offset * seed).tolist()}}

    text = printed(maker().add([0.1] * 3, residual=residual, each=each).save())
    assert ("disagree on p" in text and "may lack a condition" in text) == warned


@pytest.mark.parametrize(("error", "warned"), [(2e-5, True), (1e-3, False)])
def test_reaching_the_references_accuracy_is_a_warning(maker, printed, error, warned):
    text = printed(maker().add([error], reference_accuracy=1e-5).save())
    assert ("the reference's own accuracy of about 1.0e-5" in text) == warned


@pytest.mark.parametrize(("accuracy", "wins"), [(1e-5, False), (1e-6, True)])
def test_a_coarse_reference_names_no_winner(maker, printed, accuracy, wins):
    sweep = maker().add([1e-6 + i * 1e-8 for i in range(10)], reference_accuracy=accuracy)
    sweep.add([2e-5 + i * 1e-8 for i in range(10)], {"net": "pirate"}, reference_accuracy=accuracy)
    text = printed(sweep.save("net"))
    assert ("wins" in text, "too coarse" in text) == (wins, not wins)


@pytest.mark.parametrize(("weights", "warned"), [(9000, True), (2400, False), (500, False)])
def test_a_much_larger_leader_is_a_warning(maker, printed, weights, warned):
    sweep = maker().add([0.01], {"net": "pirate"}, weights=weights).add([0.1]).save("net")
    assert ("budget=9000" in printed(sweep)) == warned


def test_a_long_table_is_cut_on_the_screen_but_not_in_its_files(maker, capsys):
    sweep = maker()
    for width in range(1, 51):
        sweep.add([1 / width], {"width": width})
    finish(sweep.save("width"))
    out, err = capsys.readouterr()
    assert "best 40 rows of 50" in out
    assert "pinnsweep report demo --format html" in err
    assert (sweep.sweep.folder / "table.md").read_text().count("\n|") == 52
    assert (sweep.sweep.folder / "results.csv").read_text().count("\n") == 51


def test_the_end_of_a_sweep_imports_nothing_heavy_and_suits_any_terminal(maker):
    maker().add([0.1] * 6, {"net": "α"}).add([0.2] * 6).save("net")
    script = (
        "import sys; from pinnsweep.report.commands import finish, open_sweep;"
        "sys.stdout.reconfigure(encoding='ascii'); finish(open_sweep(None));"
        "print({'torch', 'pandas', 'scipy', 'matplotlib', 'sympy'} & set(sys.modules))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "-----" in done.stdout
    assert done.stdout.endswith("set()\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sweeps": ["dem"]}, "Did you mean 'demo'"),
        ({"format": "latx"}, "Did you mean 'latex'"),
        ({"out": "outputs"}, "is a folder"),
        ({"out": "outputs/sweeps/demo/manifest.json/x"}, "Cannot write"),
    ],
)
def test_bad_requests_name_their_cause(maker, options, message):
    maker().add([0.1]).save()
    with pytest.raises(InputError, match=message):
        report(**options)


def test_a_size_that_only_some_networks_take_is_no_column_unless_it_varies(maker):
    sweep = maker().add([0.1], {"net": "mine", "depth": None, "width": None})
    sweep.add([0.2], {"width": 8}).add([0.3], {"width": 16})
    assert Report([sweep.save("net", "width")]).comparisons[0].settings == ["net", "width"]
