"""Quantities are columns of every sweep."""

from pathlib import Path

import pytest

from pinnsweep import InputError
from pinnsweep.report import expect
from pinnsweep.report.contents import Report
from pinnsweep.report.figures import gallery
from pinnsweep.report.figures.choice import Choice
from pinnsweep.trained.predict import predict

BAR = """\
constants: {c: 2, gauge: 1}
domain: {x: [0, 2]}
equations: {bend: u_xx = -c}
conditions: {ends: u = 0 on boundary}
"""
SAG = "quantities: {sag: max(u)*gauge}\nexact: {sag: c/2}\n"


@pytest.fixture
def bar(sweep):
    def bar(text, *words):
        Path("conf/pde").mkdir(parents=True, exist_ok=True)
        Path("conf/pde/bar.yaml").write_text(text)
        return sweep("pde=bar", *words).sweep

    return bar


def test_a_new_quantity_trains_no_ordinary_network_again(bar):
    words = "shape=1x6", "optimizer=lm", "steps=40", "engine=torch"
    first, second = bar(BAR, *words), bar(BAR + SAG, *words)
    (row,) = Report([second]).listing()
    assert (row["run"], row["cached"]) == (first.jobs[0].run, True)
    assert row["quantity.sag"] == pytest.approx(1, rel=1e-2)
    assert row["error.sag"] == pytest.approx(abs(row["quantity.sag"] - 1))
    assert "estimate.sag" not in row


def test_a_swept_constant_tabulates_and_plots_them(bar, capsys):
    sweep = bar(BAR + SAG, "net=local", "pde.constants.c=2,6")
    report = Report([sweep])
    table = report.tables[-1]
    assert [column.header for column in table.columns] == ["c", "sag"]
    values = [[float(part) for part in cell.split("±")] for cell in table.columns[1].cells]
    assert [value for value, _ in values] == pytest.approx([1, 3], abs=1e-7)
    assert all(0 < estimate < 1e-5 for _, estimate in values)
    drawn = gallery.files(report, Choice(("quantities",), ("svg",)))
    assert [name for _, name, _ in drawn] == ["quantities.svg"]

    (rule,) = expect.parse({"quantity.sag": {"all": {"min": 0.99999, "max": 1.00001}}})
    assert [finding.passed for each in report.comparisons for finding in rule(each.rows)] == [1, 0]

    capsys.readouterr()
    predict([sweep.jobs[1].run], outputs=sweep.store.root, quantities=["sag", "half=sag/2"])
    printed = capsys.readouterr()
    assert [*map(float, printed.out.split()[1].split(","))] == pytest.approx([3, 1.5])
    assert "sag is taken at x = 1." in printed.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("quantities: {slope: u_x}", "quantities.slope: it changes with x"),
        ("quantities: {c: max(u)}", "declared twice"),
        ("quantities: {sag: max(u)}\nexact: {sag: x}", "exact.sag: it depends on x"),
        ("define: {top: max(u)}", "only `quantities`"),
    ],
)
def test_a_bad_quantity_is_refused_before_training(bar, text, message):
    with pytest.raises(InputError, match=message):
        bar(BAR + text)
