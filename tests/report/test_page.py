"""The HTML page and the pictures in it."""

import base64
import html
import json
import math
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from pinnsweep import InputError
from pinnsweep.report.commands import report
from pinnsweep.report.contents import Report
from pinnsweep.report.figures import gallery, overview, solution, style
from pinnsweep.report.formats import page

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), ""
)

# The script of a page around the report, which clicks in it and writes down what it sees.
DRIVER = """<script>
onload = () => {
  const page = frames[0].document, headers = [...page.querySelectorAll("th")];
  const sortedBy = (name) => {
    const header = headers.find((each) => each.textContent.trim() === name);
    header.querySelector("button").click();
    return [...page.querySelector("tbody").rows].map((r) => r.cells[header.cellIndex].innerText);
  };
  document.body.textContent = JSON.stringify({
    title: page.title,
    orders: ["width", "width", "median", "net"].map(sortedBy),
    drawn: [...page.images].map((image) => image.naturalWidth > 0),
    fetched: frames[0].performance.getEntriesByType("resource").length,
  });
};
</script>"""


def texts(document):
    """The words in each picture, by the picture's kind."""
    found = {}
    for kind, source in re.findall(r'<figure class="([\w-]+)">.*?base64,([^"]+)', document):
        picture = ElementTree.fromstring(base64.b64decode(source))
        found.setdefault(kind, []).extend(each.text for each in picture.findall(".//{*}text"))
    return found


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_the_page_works_in_a_browser(maker, hostile, artifacts, tmp_path):
    sweep = maker().add([2e-10, 2e-10], {"width": 100}, artifacts=artifacts("u", ["x"]))
    sweep.add([0.1, math.inf], {"width": 20}).add([3e-2, 3e-2], {"width": 9, "net": hostile})
    sweep.save("width")
    report(out="report.html")
    inside = html.escape(Path("report.html").read_text("utf-8"))
    around = f'<meta charset="utf-8"><iframe srcdoc="{inside}"></iframe>{DRIVER}'
    Path("driver.html").write_text(around, "utf-8")
    flags = "--headless --no-sandbox --disable-background-networking"
    command = [BROWSER, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom"]
    dom = subprocess.check_output([*command, (tmp_path / "driver.html").as_uri()], timeout=120)
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom.decode(), re.S)[1]))
    assert seen["title"] == "demo - pinnsweep"
    assert seen["orders"] == [
        ["9", "20", "100"],
        ["100", "20", "9"],
        ["2.0e-10", "3.0e-2", "diverged"],
        [hostile, "mlp", "mlp"],
    ]
    assert seen["drawn"] == 7 * [True]
    assert seen["fetched"] == 0


def test_every_picture_is_there_and_names_stay_text(maker, hostile, artifacts):
    name = r"_$\nope{$<b>"
    sweep = maker(name="<b>", command=[hostile], hardware=hostile)
    sweep.add([1e-3, 2e-3], {"net": name}, artifacts=artifacts(name, [name, "y"]))
    for depth, width in [(3, 64), (4, 32), (4, 64)]:
        sweep.add([0.1, math.inf if depth == 3 else 0.3], {"depth": depth, "width": width})
    sweep.save("depth", "width")
    report(format="html")
    document = (sweep.sweep.folder / "report.html").read_text("utf-8")
    assert "<img src=x" not in document
    assert "$<b>" not in document
    assert "2.13.0" in document
    pictures = texts(document)
    assert set(pictures) == {
        "seeds",
        "costs",
        "convergence",
        "heat-map",
        "solution",
        "training",
        "layers",
        "network",
    }
    assert [kind for kind, words in pictures.items() if name not in " ".join(words)] == []
    assert {"diverged", "1.5e-3", "2.0e-1"} <= set(pictures["heat-map"])


def test_a_solution_is_drawn_the_right_way_up_with_its_error_and_spread(artifacts):
    seeds = [artifacts("u", ["x", "t"])(seed).solution for seed in (2, 0, 1)]
    with style.styled():
        panels = solution.draw(seeds).axes[:4]
    truth = seeds[0]["reference.u"].T  # a row of the picture for each t
    expected = [1.02 * truth, truth, 0.02 * truth, 0.01 * abs(truth)]
    for axes, values in zip(panels, expected, strict=True):
        np.testing.assert_allclose(axes.collections[0].get_array(), values, atol=1e-12)
    assert (panels[0].get_xlabel(), panels[0].get_ylabel()) == ("x", "t")


def test_every_seed_is_drawn_on_a_log_axis(maker, around):
    errors = around(1e-3, 7)
    (comparison,) = Report([maker().add([*errors, math.inf]).save()]).comparisons
    with style.styled():
        (axes,) = overview.seeds(comparison).axes
    assert axes.get_xscale() == "log"
    assert axes.collections[0].get_offsets()[:7, 0].tolist() == errors
    assert [len(line.get_xdata()) for line in axes.lines if line.get_marker() == "x"] == [1]


@pytest.mark.parametrize("errors", [[None], ["crash"], [math.inf] * 6, [0.0], [1e300, 1e-300]])
def test_awkward_results_still_make_a_page(maker, errors):
    sweep = maker().add(errors).add(errors, {"depth": 4}).save("depth")
    assert page.render(Report([sweep])).endswith("</html>\n")


def test_a_large_sweep_details_its_best_and_worst_within_the_allowance(maker, monkeypatch):
    sweep = maker()
    for width in range(1, 61):
        sweep.add([width / 1000], {"width": width})
    contents = Report([sweep.save("width")])
    details = list(gallery.details(contents.comparisons[0], 1))
    assert [d.rank for d in details if len(d.pictures) > 1] == [*range(1, 13), 57, 58, 59, 60]
    monkeypatch.setattr(page, "PAGE_BYTES", 12_000)
    document = page.render(contents)
    assert document.count("<img") == 1
    assert "The page is full" in document


def test_pictures_are_saved_for_a_paper(maker):
    maker().add([0.1, 0.2], {"net": "../up"}).save()
    report(figures="figures")
    starts = {path.name: path.read_bytes()[:4] for path in Path("figures").iterdir()}
    assert starts == {"seeds.png": b"\x89PNG", "seeds.svg": b"<?xm", "seeds.pdf": b"%PDF"}


@pytest.mark.parametrize("axes", [["x"], ["x", "y"]])
def test_measurements_are_drawn_over_the_network(artifacts, axes):
    data = np.random.default_rng(0).random((5, len(axes) + 1))
    with style.styled():
        figure = solution.draw([artifacts("u", axes)(0).solution | {"data.u": data}])
    np.testing.assert_array_equal(figure.axes[0].collections[-1].get_offsets(), data[:, :2])


def test_names_in_pictures_are_whole_and_leave_out_what_follows_from_the_rest(maker):
    long = {"budget": 500, "embedding": "fourier", "factorize": True, "sampler": "sobol"}
    sweep = maker().add([0.1], {**long, "net": "pirate", "width": 6, "engine": "native"})
    other = {"budget": 500, "embedding": "none", "factorize": False, "sampler": "grid"}
    (comparison,) = Report([sweep.add([0.2], {**other, "engine": "torch"}).save()]).comparisons
    assert "engine" in comparison.settings
    assert "engine" not in comparison.best.label
    with style.styled():
        name = overview.seeds(comparison).axes[0].get_yticklabels()[0].get_text()
    assert name == "pirate embedding=fourier factorize=true\nsampler=sobol"


def test_a_picture_file_is_not_filled_with_text(maker):
    maker().add([0.1]).save()
    with pytest.raises(InputError, match=r"is no \.pdf file. Save its pictures with --figures"):
        report(out="report.pdf")
