"""Records, attempts and manifests, also when the disk or a file lets us down."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from pinnsweep.settings.schema import NetSettings, Settings
from pinnsweep.store.files import FORMAT, DiskError
from pinnsweep.store.records import Store, find_run
from pinnsweep.store.result import Artifacts, Result
from pinnsweep.store.sweeps import Job, new_sweep, open_sweep
from pinnsweep.support.errors import InputError

SETTINGS = Settings("mine", {"domain": {"x": [0, 1]}}, net=NetSettings(widths=(4, 2)))
ARTIFACTS = Artifacts(history={"loss": np.array([1.0, np.nan])}, model={"layers": []})


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def test_a_record_comes_back_as_it_went_in(store):
    result = Result("ok", rel_l2=0.1 + 0.2, field_errors={"ψ": float("inf")})
    store.put("abc", SETTINGS, result, ARTIFACTS, {"hardware": "here"})
    record = find_run("ab", store.root)
    assert (record.settings, record.result) == (SETTINGS, result)
    np.testing.assert_array_equal(record.artifacts().history["loss"], [1.0, np.nan])


def test_a_later_attempt_edits_nothing_and_a_crash_hides_no_result(store):
    first = store.put("abc", SETTINGS, Result("error"), traceback="boom")
    before = (first.folder / "record.json").read_bytes()
    assert not store.ended("abc")
    for result in (Result("ok", loss=1.0), Result("diverged", loss=2.0), Result("error")):
        store.put("abc", SETTINGS, result)
    assert store.ended("abc")
    assert store.get("abc").result.loss == 2.0
    assert (first.folder / "record.json").read_bytes() == before
    assert (first.folder / "traceback.txt").read_text() == "boom"


def test_writers_that_race_each_get_their_own_folder(store):
    with ThreadPoolExecutor(8) as threads:
        records = list(threads.map(lambda _: store.put("abc", SETTINGS, Result("ok")), range(16)))
        sweeps = list(threads.map(lambda _: new_sweep(store, None), range(16)))
    assert len({record.folder for record in records}) == len(store.attempts("abc")) == 16
    assert len({sweep.folder for sweep in sweeps}) == 16


@pytest.mark.parametrize("name", ["record.json", "arrays.npz", "model.json"])
def test_a_truncated_record_is_reported_once_and_can_be_replaced(store, capsys, name):
    folder = store.put("abc", SETTINGS, Result("ok"), ARTIFACTS).folder
    os.truncate(folder / name, 5)
    assert not store.ended("abc")
    assert store.get("abc") is None
    assert capsys.readouterr().err.count(f"{name} is missing or cut short") == 1
    store.put("abc", SETTINGS, Result("ok"), ARTIFACTS)
    assert store.ended("abc")


def test_a_newer_format_is_refused_by_name(store):
    file = store.put("abc", SETTINGS, Result("ok")).folder / "record.json"
    file.write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(InputError, match=f"abc/record.json is in format {FORMAT + 1}.*Upgrade"):
        store.get("abc")


@pytest.mark.parametrize(
    ("number", "advice"), [(errno.ENOSPC, "Free some space"), (errno.EROFS, "writable folder")]
)
def test_a_failed_write_leaves_nothing_half_done(store, monkeypatch, number, advice):
    sweep = new_sweep(store, "a")
    sweep.save()
    before = sorted(path for path in store.root.rglob("*") if path.is_file())

    def fail(path, content):
        with path.open("wb") as file:
            file.write(content[:3])
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(Path, "write_bytes", fail)
    for write in (sweep.save, lambda: store.put("abc", SETTINGS, Result("ok"))):
        with pytest.raises(DiskError, match=advice):
            write()
    assert sorted(path for path in store.root.rglob("*") if path.is_file()) == before
    assert open_sweep("a", store.root).jobs == []


def test_only_old_leftovers_are_tidied(store):
    for name in ("old", "new"):
        (store.scratch / name).mkdir(parents=True)
    os.utime(store.scratch / "old", (0, 0))
    store.tidy()
    assert [path.name for path in store.scratch.iterdir()] == ["new"]


def test_a_manifest_travels_with_its_folder(store, tmp_path):
    sweep = new_sweep(Store(tmp_path / "here"), "a")
    sweep.jobs = [Job({"width": w, "seed": s}, "p", f"r{w}{s}") for w in (1, 2) for s in (0, 1)]
    sweep.save()
    shutil.move(tmp_path / "here", tmp_path / "there")
    found = open_sweep(tmp_path / "there/sweeps/a")
    assert (found.jobs, found.store.root) == (sweep.jobs, tmp_path / "there")
    with pytest.raises(InputError, match="no sweep 'zzz'"):
        open_sweep("zzz", tmp_path / "there")


def test_another_users_private_run_is_named_without_a_traceback(store, monkeypatch):
    def refuse(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(os, "listdir", refuse)
    with pytest.raises(DiskError, match=r"Cannot read .*abc: Permission denied"):
        store.get("abc")


def test_a_file_of_the_right_length_and_other_content_is_damaged(store, capsys):
    file = store.put("abc", SETTINGS, Result("ok"), ARTIFACTS).folder / "arrays.npz"
    file.write_bytes(bytes(file.stat().st_size))
    assert not store.ended("abc")
    assert "has been overwritten" in capsys.readouterr().err
