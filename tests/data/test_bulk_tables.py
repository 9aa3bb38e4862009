"""A large table is read in bulk, with the values and refusals of reading it cell by cell."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_equal

from pinnsweep.support.errors import InputError
from pinnsweep.tables import delimited
from pinnsweep.tables.names import Wanted

WANTED = Wanted(("x",), ("u",))


def in_bulk(text):
    return delimited._read_clean(text.encode(), WANTED, delimited.TextOptions(None, None, []))


def by_cell(text):
    options = delimited.TextOptions(None, None, [])
    return delimited.read_delimited(delimited.decode(text.encode()), WANTED, options)


@pytest.mark.parametrize("separator", [",", ";", "\t", "   "])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_every_bit_of_a_clean_table_is_the_same(separator, end):
    random = np.random.default_rng(0)
    values = random.normal(size=(500, 2)) * 10.0 ** random.integers(-300, 300, (500, 2))
    values[::7, 1] = np.nan
    rows = [separator.join((repr(x), repr(u), "pier")) for x, u in values.tolist()]
    text = end.join(["\ufeffRun 7", separator.join(["x [µm]", "u", "site"]), *rows, ""])
    text = text.replace(".", ",") if separator == ";" else text
    assert_equal(in_bulk(text), {"x": values[:, 0], "u": values[:, 1]})
    assert_equal(by_cell(text), in_bulk(text))


ODD = [
    "",
    "nan",
    "NA",
    "inf",
    "True",
    "1e",
    "1_0",
    "0x1",
    "1 200",
    "1,250",
    "1.5D3",
    "-",
    "#1",
    '"2"',
]
ODD += [
    "9007199254740993",
    "1" * 25,
    "+.5",
    "5.",
    " 2 ",
    "1e999",
    "x",
    "2020-03-10",
    "1\r2",
    "3 # a",
]
cells = st.sampled_from(["1", "2.5"]) | st.sampled_from(ODD) | st.text("1.e-+, \t", max_size=4)
rows = st.lists(cells, min_size=3, max_size=3) | st.lists(cells, max_size=4)


@settings(max_examples=300)
@given(st.sampled_from(",;\t |"), st.lists(rows, min_size=1, max_size=2), st.booleans())
def test_bulk_reading_agrees_or_steps_aside(separator, rows, clean_start):
    lines = [["x", "u", "n"], *[["1", "2", "3"]] * clean_start, *rows]
    text = "\n".join(map(separator.join, lines))
    try:
        columns = in_bulk(text)
    except InputError:
        return
    if columns:
        assert_equal(columns, by_cell(text))


def test_a_fault_deep_in_a_large_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BULK_BYTES", 100)
    rows = b"x,u\n" + b"1,2\n" * 100
    for fault, message in (b"1,2,3", "has 3 cells"), (b",2", "has no number"), (b"1,a", "has 'a'"):
        with pytest.raises(InputError, match=f"line 102 {message}"):
            delimited.read_text_table(rows + fault, WANTED, delimited.TextOptions(None, None, []))
