"""Tables and figures as a journal wants them."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from pinnsweep import InputError, cli
from pinnsweep.report.commands import FORMATS, report
from pinnsweep.report.contents import Report
from pinnsweep.report.figures import choice, convergence, gallery, solution, style
from pinnsweep.report.formats.latex import typeset
from pinnsweep.store.result import Artifacts


def latex(sweep):
    return FORMATS["latex"](Report([sweep]))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2.9e-3 to 1.0e+0.", r"$2.9{\times}10^{-3}$ to $1.0{\times}10^{0}$."),
        ("lr=1e-5", "lr=$10^{-5}$"),
        ("-2.5", "$-2.5$"),
        ("3x32 1.5x L2", r"$3{\times}32$ $1.5{\times}$ $L^2$"),
        ("40-40 a1e-3 2xy 12e3", "40{-}40 a1e{-}3 2xy 12e3"),
    ],
)
def test_figures_are_set_as_mathematics(text, expected):
    assert typeset(text) == expected


def test_the_winner_is_bold_beside_corrected_p_values(maker, around):
    samples = [around(median, 10) for median in (1e-3, 2e-3, 1e-1)]
    made = maker(name="my sweep")
    for width, errors in enumerate(samples, 1):
        made.add(errors, {"width": width})
    text = latex(made.save("width"))
    header, *rows = [line.split(" & ") for line in text.splitlines() if " & " in line]
    assert [row[0] for row in rows] == [r"\textbf{\boldmath 1}", "2", "3"]
    near, far = (mannwhitneyu(samples[0], other, method="exact").pvalue for other in samples[1:])
    cells = [re.sub(r"\{\\times\}10\^", "e", row[header.index("p")]) for row in rows[1:]]
    printed = [float(re.sub("[${}]", "", cell)) for cell in cells]
    assert printed == pytest.approx([max(near, 3 * far), 3 * far], rel=0.05)
    assert r"\label{tab:my-sweep}" in text
    assert not re.search(r"\de-\d", text)


@pytest.mark.parametrize(
    ("errors", "figures", "kept"),
    [
        ([0.1, 0.2], {"weights": 9000, "cpu_seconds": 0.1}, "times the weights"),
        ([0.9, 0.9], {}, "have failed"),
        ([0.1, 0.2], {"loss": 1e-12, "residual": 0.01}, "overfitting"),
        ([math.inf, math.inf], {}, "Nothing wins"),
        ([0.1, "crash"], {}, "crashed"),
    ],
)
def test_a_paper_gets_findings_without_advice(maker, errors, figures, kept):
    made = maker().add(errors, **figures).add([10 * errors[0]] * 2, {"width": 8})
    text = latex(made.save("width")).partition(r"\begin{table}")[2]
    assert kept in text
    assert not re.search(r"pinnsweep |Try |Look |To |See |Compare |textbf| p &", text)


def test_convergence_is_the_median_of_seeds_by_step_and_by_time(maker):
    def history(seed):
        steps = np.arange(0, 31 if seed else 11, 10)
        values = (1 + seed) / (1.0 + steps)
        return Artifacts({"step": steps, "seconds": steps / 20, "loss": values, "rel_l2": values})

    made = maker().add([math.inf, 0.1, 0.2], artifacts=history)
    with style.styled():
        by_step, by_time = convergence.draw(Report([made.save()]).comparisons[0]).axes
    expected = [2, 2 / 11, 3 / 21, 3 / 31]  # the first seed was the best until it diverged
    np.testing.assert_allclose(by_step.lines[0].get_data(), [[0, 10, 20, 30], expected])
    np.testing.assert_allclose(by_time.lines[0].get_data(), [[0, 0.5, 1, 1.5], expected])


@pytest.mark.parametrize(("up", "length", "is_true"), [("y", 5, 1), ("t", 5, 0), ("y", 500, 0)])
def test_a_domain_keeps_its_proportions(artifacts, up, length, is_true):
    picture = artifacts("u", ["x", up])(0).solution
    picture["axis.x"] = length * picture["axis.x"]
    with style.styled():
        figure = solution.draw([picture])
    assert figure.axes[0].get_aspect() == (1 if is_true else "auto")
    assert ("Not to scale" in figure.get_suptitle()) == (length == 500)


@pytest.mark.parametrize("coordinates", [["x"], ["x", "y"]])
def test_a_column_holds_every_title_and_each_axis_has_a_label(maker, artifacts, coordinates):
    made = maker().add([0.1, 0.2], artifacts=artifacts("a_rather_long_name", coordinates))
    (comparison,) = Report([made.add([0.3], {"width": 8}).save("width")]).comparisons
    pictures = [*gallery.overviews(comparison), *next(gallery.details(comparison, 1)).pictures]
    rare = {"function", "peak", "quantities"}  # only problems with those keys have them
    assert {picture.name for picture in pictures} == set(choice.NAMES) - rare
    for picture in (p for p in pictures if coordinates[1:] or p.name == "solution"):
        with style.styled(style.printed(3.3)):
            if (figure := picture.draw()) is None:
                continue
            style.settle(figure)
            drawn = figure.get_tightbbox()
        assert figure.get_figwidth() == pytest.approx(3.3)
        for axes in figure.axes:
            if axes.axison and axes.get_label() != "<colorbar>":
                assert axes.get_xlabel(), picture.name
                assert axes.get_ylabel(), picture.name
        assert -0.01 < drawn.x0 < drawn.x1 < 3.31, picture.name


def test_figures_can_be_chosen(maker, artifacts):
    maker().add([0.1, 0.2], artifacts=artifacts("u", ["x"])).save()
    words = "report --figures f --only seeds --type pdf --width 85mm"
    assert cli.run(words.split()) == 0
    assert [path.name for path in Path("f").iterdir()] == ["seeds.pdf"]
    width = re.search(rb"MediaBox \[ 0 0 ([\d.]+)", Path("f/seeds.pdf").read_bytes())[1]
    assert float(width) == pytest.approx(85 / 25.4 * 72)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"only": "seed"}, "Did you mean 'seeds'"),
        ({"only": "heat-map"}, "nothing to draw for heat-map"),
        ({"file_type": "eps"}, "one of png, svg, pdf"),
        ({"width": "85"}, "with its unit"),
        ({"width": "3mm"}, "from 2in"),
        ({"width": "85mm", "figures": None}, "Add --figures"),
        ({"format": "pdf"}, "--type pdf"),
    ],
)
def test_a_wrong_choice_is_named(maker, options, message):
    maker().add([0.1]).save()
    with pytest.raises(InputError, match=message):
        report(**{"figures": "f", **options})
