"""Text tables: what reads the same, what is refused, and that nothing else can happen."""

import math
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_equal

from pinnsweep.support.errors import InputError
from pinnsweep.tables import read_table


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(text, required=("x",), optional=("u", "v"), encoding="utf-8", **options):
        file.write_bytes(text.encode(encoding))
        return read_table(file, required, optional, **options)

    return read


SAME = {
    "semicolons": "x;u\n0,5;-1200\n2;0,25\n",
    "spaces": "  x      u\n  0.5  -1200\n  2     0.25\n",
    "spaces and decimal commas": "x u\n0,5 -1200\n2 0,25\n",
    "tabs that align": "x\t\tu\n0.5\t\t-1200\n2\t\t0.25\n",
    "quoted decimal commas": 'x,u\n"0,5","-1200"\n"2","0,25"\n',
    "savetxt": "# x u\n5.0e-01,-1.2e+03\n2.0e+00,2.5e-01\n",
    "a comment with stray spaces": "#  x , u ,n,site, w \n0.5,-1200,1,a,b\n2,.25,2,a,b\n",
    "comsol": "% Model: a.mph\n% Nodes: 2\n% x     u (m/s) @ t=0\n% x    u (m/s)\n0.5 -1200\n2 .25",
    "fortran": "x u\n 0.5D+00 -1.2D+03\n 2.0D+00  2.5D-01\n",
    "pandas index": ",x,u\n0,0.5,-1200\n1,2,0.25\n",
    "excel": "sep=;\nRun 7;;\n;;\nX ;U ;\n0,5;-1.200,0;\n;;\n2;0,25;\n",
    "a title that names the columns": "u against x\nx,u\n0.5,-1200\n2,0.25\n",
    "units": "x [mm],u (m/s)\n0.5,-1200\n2,0.25\n",
    "a row of units": "x,u\nmm,m/s\n0.5,-1200\n2,0.25\n",
    "markdown": "| x | u |\n|---|---|\n| 0.5 | -1200 |\n| 2 | 0.25 |\n",
    "typography": "x\tu\n0,5\t−1\u202f200\n２\t0,25\n",
    "notes": 'x,u,note\n0.5,-1200,"two\nlines"\n2,0.25\n',
    "trailing comments": "x u\n0.5 -1200  # first\n# 1 1\n2 0.25\n",
    "a comment after a comma": "x,u # in m\n0.5,-1200 # first, at rest\n2,0.25\n",
    "a percentage in a note": "x,note,u\n0.5,at 50 % load,-1200\n2,no. # 2,0.25\n",
    "a percentage in a later note": "x,u,note,n\n0.5,-1200,at 50 % load,1\n2,0.25,,2\n",
    "a percentage in a title": "x,load % of most,u\n0.5,50,-1200\n2,60,0.25\n",
    "a mean beside it": "x,u\n0.5,-1200,,mean,-600\n2,0.25\n",
    "a mean beside a padded header": "x;u;;\n0,5;-1200;-600;mean\n2;0,25;;\n;;7;sum\n",
    "a mean beside the header": "x,u,,mean,-600\n0.5,-1200,,,\n2,0.25,,,\n",
    "a note with no title": "x,u\n0.5,-1200\n2,0.25,checked\n",
    "# over labels, and no notes": "#\tx\tu\tnote\n1\t0.5\t-1200\t\n2\t2\t0.25\t\n",
    "# over labels, and a late note": "#\tx\tu\tnote\n1\t0.5\t-1200\n2\t2\t0.25\tok\n",
    "# in the second column": "\t#\tx\tu\tnote\n\tA\t0.5\t-1200\t\n\tB\t2\t0.25\t\n",
    "# as a comment, and tabs that trail": "#\tx\tu\n0.5\t-1200\t\n2\t0.25\t\n",
    "ParaView": '"u","Points:0","Points:1"\n-1200,0.5,0\n0.25,2,0\n',
    "ParaView's spreadsheet": "Point ID,Points_0,Points_1,u\n0,0.5,0,-1200\n1,2,0,0.25\n",
    "joined files": "x,u\n0.5,-1200\nx,u\n2,0.25\n",
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_forms_that_programs_write_read_the_same(read, text):
    assert_equal(read(text), {"x": [0.5, 2], "u": [-1200, 0.25]})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("x,u\n", "no rows below the header in line 1"),
        ("1,2\n3,4\n", "no header names the columns. Add one, or list the names"),
        ("x,vel\n1,2\n", "no column is named 'u' or 'v'; found 'x', 'vel'"),
        ("x,u,u\n1,2,3\n", "both 'u' and 'u' could be the column 'u'"),
        ("x,u\n1,\n2,\n", "every cell of u is empty"),
        ("x,u\n1,2\n,3\n", "line 3 has no number in column 'x'"),
        ("x,u\n1,2\n3,#DIV/0!\n", "line 3 has '#DIV/0!' in column 'u'"),
        ("x,u\n1,2\n#REF!,3\n", "line 3 has '#REF!' in column 'x'"),
        ("x,u\n1,(5)\n2,3\n", "line 2 has '(5)' in column 'u'"),
        ("x,u\n1,10²\n", "line 2 has '10²' in column 'u'"),
        ("x,u\n1,1_0\n", "line 2 has '1_0' in column 'u'"),
        ("x,u\n1,1e999\n", "not a finite number"),
        ("x,u\n1,2\nTotal,2\n", "line 3 has 'Total' in column 'x'"),
        ("x,u\n0,5,1,5\n", "line 2 has 4 cells, but the header names 2 columns. With decimal"),
        ("x u v\n1 2 3\n4   6\n", "line 3 has 2 cells, but the header names 3 columns. Between"),
        ("x;u\n0,5;0.5\n", "line 2 has a decimal point ('0.5'), but line 2 a decimal comma"),
        ("x\tu\n1\t1,250\n", "line 2 has '1,250', which could be 1250 or 1.25. Drop the"),
        ("x;u\n1;1.250\n", "line 2 has '1.250', which could be 1.25 or 1250"),
        ('x,u,note\n1,2,"a\n3,4,b\n5,6,c"\n', "line 2 has a quote that does not close"),
        ("#\tx\tu\tnote\n1\t0.5\t7\n", "'#' could mark a comment, or name a column while 'note'"),
        ("#\tx\tu\tv\n1\t0.5\t7\t\n", "'#' could mark a comment, or name a column while 'v'"),
        ("% Model: a.mph\n% Coordinates\n0 0\n% Data (u)\n1\n", "with Spreadsheet as its data"),
        ("% Model: a.mph\n% Grid\n0 1 2\n% Data\n% u (1)\n1 2 3\n", "Sectionwise or Grid"),
        ("# x u\n# u x\n1 2\n", "line 1 and line 2 could each be the header"),
        ("# x u\n1 2\n# u x\n3 4\n", "line 3 reads as a second header"),
        ("# x u\n1 2\n# x p\n3 4\n", "line 3 reads as a second header"),
    ],
)
def test_a_refusal_names_the_file_the_line_and_the_cause(read, text, message):
    with pytest.raises(InputError, match=rf"table\.csv: .*{re.escape(message)}"):
        read(text)


def test_options_settle_what_the_file_leaves_open(read):
    assert read("x\tu\n1\t1,250\n", decimal=",")["u"] == [1.25]
    assert read("x\tu\n1\t1,250\n", decimal=".")["u"] == [1250]
    assert_equal(read("Run 7\n1 2 3\n", header=["u", "other", "x"]), {"x": [3], "u": [1]})


def test_exact_case_comes_first(read):
    assert_equal(read("T,t\n300,1\n", ["t"], ["T"]), {"t": [1], "T": [300]})
    with pytest.raises(InputError, match="no column is named 't'"):
        read("x,T\n1,300\n", ["t"], ["T"])


def test_greek_names_match_their_spelling(read):
    assert_equal(read("θ (rad),lambda\n1,2\n", ["theta"], ["λ"]), {"theta": [1], "λ": [2]})


numbers = st.one_of(
    st.floats(allow_nan=False, allow_infinity=False),
    st.integers(-9999, 9999).map(float),
    st.integers(-99999, 99999).map(lambda n: n / 1000),  # these can look like 1,250
)
measurements = numbers | st.just(math.nan)
tables = st.lists(st.tuples(numbers, numbers, measurements), min_size=1, max_size=6)


@st.composite
def saved(draw):
    """A table's columns, and its text in some mixture of the ways that people save one."""
    rows = draw(tables)
    separator = draw(st.sampled_from([",", ", ", ";", "\t", " ", "   "]))
    mark = "." if "," in separator else draw(st.sampled_from(".,"))
    gap = draw(st.sampled_from(["nan", "NaN", "NA", *([""] if separator.strip(" ") else [])]))
    quote = draw(st.sampled_from(["{}", '"{}"']))
    order = draw(st.permutations(range(draw(st.integers(3, 5)))))
    spell = draw(st.sampled_from([str, str.upper, " {} ".format, "{} [m]".format]))

    def line(cells):
        return separator.join(quote.format(cells[i]) for i in order)

    def cell(value):
        return gap if math.isnan(value) else repr(value).removesuffix(".0").replace(".", mark)

    filler = st.lists(st.sampled_from(["", "  ", "# 20 °C", "% run 7, probe 2"]), max_size=2)
    lines = [*draw(st.sampled_from([[], ["Messung Müller, 3.2.2024"], ["x, u and v"]]))]
    lines += draw(filler)
    lines += [draw(st.sampled_from(["", "# ", "%"])) + line([*map(spell, "xuv"), "site", "n"])]
    for row in rows:
        lines += [*draw(filler), line([*map(cell, row), "pier", "7"])]
    text = draw(st.sampled_from(["\n", "\r\n"])).join(lines)
    return dict(zip("xuv", np.array(rows).T, strict=True)), text, mark


@settings(max_examples=400)
@given(saved(), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
def test_a_saved_table_reads_back_exactly(read, table, encoding):
    columns, text, mark = table
    try:
        assert_equal(read(text, encoding=encoding), columns)
    except InputError as error:
        assert re.search(r"has '-?\d{1,3}[.,]\d{3}', which could be", str(error))
        assert_equal(read(text, encoding=encoding, decimal=mark), columns)


@settings(max_examples=400)
@given(saved(), st.data())
def test_a_damaged_table_is_read_or_refused(read, table, data):
    _, text, _ = table
    start = data.draw(st.integers(0, len(text)))
    junk = data.draw(st.text('xu,;.\t "\n#%()|-e1\0', max_size=4))
    with suppress(InputError):
        columns = read(text[:start] + junk + text[start + data.draw(st.integers(0, 9)) :])
        assert len({column.shape for column in columns.values()}) == 1
        assert np.isfinite(columns["x"]).all()
