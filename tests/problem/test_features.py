"""Reading ordinary tables: what becomes an input, and what is refused."""

import csv
import tracemalloc

import numpy as np
import pytest

from pinnsweep.support import limits
from pinnsweep.support.errors import InputError
from pinnsweep.tables import read_cases
from pinnsweep.tables.cases import Selection

ROWS = 50
HELD = np.random.default_rng(0).permutation(ROWS) < 10
NUMBERS = np.random.default_rng(1).normal(100, 20, (ROWS, 30)).round(2)
KINDS = np.array(["owl", "cat", "none"])[np.arange(ROWS) % 3]


def content(file="t.csv", features="all", **entry):
    rows = {"file": file, "likelihood": "categorical", "holdout": 0.2} | entry
    return {"features": features, "fields": ["kind"], "data": {"rows": rows}}


def save(path, **columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def training_rows(problem):
    return problem.draw(problem.sampling(batch=0), seed=0)[0]


def test_numbers_are_standardised_by_the_training_rows_from_csv_and_npz(load, tmp_path):
    numbers = np.where(HELD[:, None], 1e6, NUMBERS)
    save(tmp_path / "t.csv", kind=KINDS, **{f"c{i}": c for i, c in enumerate(numbers.T)})
    np.savez(tmp_path / "t.npz", images=numbers.reshape(ROWS, 5, 6), kind=KINDS)
    kept = NUMBERS[~HELD]
    for file in ("t.csv", "t.npz"):
        problem = load(content(file))
        expected = (kept - kept.mean(axis=0)) / kept.std(axis=0)
        np.testing.assert_allclose(training_rows(problem).inputs, expected, atol=1e-12)
        assert problem.readout.names == ("kind", "kind.cat", "kind.none", "kind.owl")
        assert not problem.warnings


def test_text_becomes_frequencies_of_the_training_rows_commonest_words(load, tmp_path):
    texts = np.where(HELD, "secret " * 99, '#Good, "good"\n# GOOD film. Isn\u2019t it? rare')
    texts[np.flatnonzero(~HELD)[0]] = "film isn't"
    save(tmp_path / "t.csv", review=texts, kind=KINDS, age=NUMBERS[:, 0], note=KINDS)
    problem = load(content(features=["age", {"review": {"text": 3}}]))
    assert problem.coordinates == ("age", "review.good", "review.film", "review.isn't")
    frequencies = training_rows(problem).inputs[:2, 1:] * problem.readout.lengths[1:]
    np.testing.assert_allclose(frequencies, [[0, 0.5, 0.5], [0.6, 0.2, 0.2]], rtol=1e-6)


def test_an_index_column_and_a_missing_holdout_are_warned_of(load, tmp_path):
    save(tmp_path / "t.csv", id=range(ROWS), a=NUMBERS[:, 0], kind=KINDS)
    index, holdout = load(content(holdout=0)).warnings
    assert "'id' counts the rows" in index
    assert "holdout: 0.2" in holdout


@pytest.mark.parametrize(
    "text",
    [
        "a,b,kind\n1.5,2,x\n3,4.25,y\n",
        "\ufeffAnimals by kind\r\n\r\na;b;Kind;\r\n1,5;2;x;\r\n;;;\r\n# a note\r\n3;4,25;y;\r\n",
        ',a,b,kind\n0,"1.5",2,x\n,a,b,kind\n1,3,4.25, y',
        'a,b,kind\nm,s,\n1.5,2,x,,mean,2\n3,4.25,"y"\n',
        "# a b kind\n1.5 2 x\n3\t4.25  y\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, monkeypatch, text):
    monkeypatch.setattr("pinnsweep.tables.cases.BLOCK_CELLS", 1)
    (tmp_path / "t.csv").write_bytes(text.encode())
    cases = read_cases(tmp_path / "t.csv", Selection((), words=["kind"], rest=True))
    assert (cases.names, cases.words) == (["a", "b"], {"kind": ["x", "y"]})
    assert cases.matrix.tolist() == [[1.5, 2], [3, 4.25]]


def test_dates_are_read_by_the_whole_column_and_text_may_look_like_anything(tmp_path, monkeypatch):
    monkeypatch.setattr("pinnsweep.tables.cases.BLOCK_CELLS", 1)
    text = "a day, a text\n# at 50 % load, 3"
    save(tmp_path / "t.csv", text=[text, "#1"], day=["2/3/2024", "13/3/2024"])
    cases = read_cases(tmp_path / "t.csv", Selection(["day"], words=["text"]))
    assert (cases.matrix.tolist(), cases.words) == ([[0], [11]], {"text": [text, "#1"]})


def test_the_decimal_mark_of_one_block_holds_for_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr("pinnsweep.tables.cases.BLOCK_CELLS", 1)
    (tmp_path / "t.csv").write_text("a;b\n1.5;2\n1,5;2\n")
    with pytest.raises(InputError, match=r"line 3 has '1,5' .* with a decimal point"):
        read_cases(tmp_path / "t.csv", Selection(["a"]))


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        ("a,kind\n1,x\n,y\n", {}, "line 3 has no number in column 'a'"),
        ("a,kind\n1,x\n#DIV/0!,y\n", {}, "line 3 has '#DIV/0!' in column 'a'"),
        ("a,kind\n1,x\n2,y,z\n", {}, "line 3 has 3 cells"),
        ('a,kind\n1,"x\n2,y\n', {}, "line 2 has a quote"),
        ("a,a,kind\n1,1,x\n2,2,y\n", {}, "two columns are named 'a'"),
        ("a,kind\nred,x\nblue,y\n", {}, "{a: {text: 100}}"),
        ("a,kind\n1,Yes\n2,yes\n", {}, "both 'Yes' and 'yes'"),
        ("a,kind\n1,x\n2,y\n", {"likelihood": "gaussian"}, "add 'likelihood: categorical'"),
        ("a,kind\n1,x\n2,y\n", {"features": ["a", "kind"]}, "'kind' is named twice"),
        ("a,kind\n1,x\n2,y\n", {"features": ["b"]}, "no column is named 'b'; found 'a', 'kind'"),
        ("a,kind\n1,x\n2,y\n", {"features": {"a": 5}}, "needs its number of words"),
        ("a,kind\n", {"features": {"a": {"text": 10**6}}}, "the limit is 20,000"),
    ],
)
def test_bad_tables_are_refused(refusal, tmp_path, text, changes, message):
    (tmp_path / "t.csv").write_text(text)
    assert message in refusal(content(**changes))


def test_bad_arrays_and_limits_are_refused(refusal, tmp_path, monkeypatch):
    np.savez(tmp_path / "short.npz", x=NUMBERS[1:], kind=KINDS)
    assert "'x' has 49 rows, but 'kind' has 50" in refusal(content("short.npz"))
    np.savez(tmp_path / "gap.npz", x=np.where(HELD[:, None], np.nan, NUMBERS), kind=KINDS)
    assert f"not a finite number at index {HELD.argmax()}" in refusal(content("gap.npz"))
    assert "`domain` does not go with" in refusal(content("gap.npz") | {"domain": {"x": [0, 1]}})
    np.savez(tmp_path / "wide.npz", x=np.zeros((ROWS, limits.FEATURES + 1), bool), kind=KINDS)
    assert "20,001 features, and the limit is 20,000" in refusal(content("wide.npz"))
    monkeypatch.setattr(limits, "ROWS", 3)
    (tmp_path / "t.csv").write_text("a,kind\n" + "never read,x\n" * 4)
    assert "4 rows, and the limit is 3" in refusal(content())


def test_memory_stays_within_a_few_times_the_table(load, tmp_path):
    images = np.random.default_rng(0).integers(256, size=(10_000, 2000), dtype=np.uint8)
    np.savez(tmp_path / "small.npz", images=images[:9, :9], kind=np.arange(9) % 2)
    np.savez(tmp_path / "t.npz", images=images, kind=np.arange(len(images)) % 2)
    load(content("small.npz"))  # imports
    tracemalloc.start()
    problem = load(content("t.npz"))
    problem.draw(problem.sampling(), seed=0, draws=8)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * images.nbytes
