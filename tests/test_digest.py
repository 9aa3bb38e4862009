"""The digest of our own code, on a copy of the package that the tests edit."""

import shutil

import pytest

from pinnsweep.runner.hashing import NUMERICAL_CODE
from pinnsweep.support.digest import PACKAGE, code_digest


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setenv("PINNSWEEP_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(PACKAGE, tmp_path / "pinnsweep", ignore=shutil.ignore_patterns("*.pyc"))


def digest(package):
    return code_digest.__wrapped__(*NUMERICAL_CODE, package=package)


def edit(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")


def test_an_edit_counts_and_comments_and_reports_do_not(package):
    before = digest(package)
    edit(package / "optimizers/lm.py", '"""Levenberg', '# A comment.\n"""A docstring. Levenberg')
    edit(package / "report/statistics.py", "ALPHA = 0.05", "ALPHA = 0.01")
    assert digest(package) == before
    edit(package / "optimizers/lm.py", "PROBE = 0.1", "PROBE = 0.2")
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
