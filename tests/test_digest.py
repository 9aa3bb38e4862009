"""The digest of our own code, on a copy of the package that the tests edit."""

import shutil

import pytest

from pinnsweep.runner.hashing import NUMERICAL_CODE, REPORTING_CODE
from pinnsweep.support.digest import PACKAGE, code_digest, source_digest


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setenv("PINNSWEEP_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(PACKAGE, tmp_path / "pinnsweep", ignore=shutil.ignore_patterns("*.pyc"))


def digest(package):
    source_digest.cache_clear()
    return code_digest.__wrapped__(*NUMERICAL_CODE, without=REPORTING_CODE, package=package)


def edit(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")


def append(file, text):
    with file.open("a", encoding="utf-8") as stream:
        stream.write(text)


def test_wording_checks_scores_and_reports_do_not_count(package):
    before = digest(package)
    edit(package / "optimizers/lm.py", '"""Levenberg', '# A comment.\n"""A docstring. Levenberg')
    edit(package / "optimizers/lm.py", "at the first step", "with which it starts")
    edit(package / "optimizers/names.py", "Unknown optimiser '{name}'.", "{name!r}?")
    edit(package / "training/resolve.py", "does not apply to pde={settings.pde}", "is of no use")
    edit(package / "problem/windows.py", "is periodic in t", "repeats itself in time")
    edit(package / "store/stop_reasons.py", "all steps were taken", "done")
    reporting = "report/statistics", "problem/checks/warnings", "problem/description"
    for name in (*reporting, "scoring/truth"):
        append(package / f"{name}.py", "LIMIT = 1")
    assert digest(package) == before


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("optimizers/lm", "PROBE = 0.1", "PROBE = 0.2"),
        ("problem/sampling", '"sampler", "sobol"', '"sampler", "random"'),
        ("training/stopping", "raise Finish(", "raise Stop("),
    ],
)
def test_what_can_change_a_weight_counts(package, name, old, new):
    before = digest(package)
    edit(package / f"{name}.py", old, new)
    assert digest(package) != before


def test_an_edit_counts_wherever_the_file_has_moved(package):
    (package / "elsewhere").mkdir()
    moved = (package / "optimizers/damped.py").rename(package / "elsewhere/damped.py")
    edit(package / "optimizers/lm.py", "optimizers.damped", "elsewhere.damped")
    before = digest(package)
    edit(moved, "GRAM_FLOOR = ", "GRAM_FLOOR = 2 * ")
    assert digest(package) != before


def test_a_renamed_folder_is_an_error(package):
    (package / "optimizers").rename(package / "solvers")
    with pytest.raises(FileNotFoundError, match="optimizers holds no code"):
        digest(package)
