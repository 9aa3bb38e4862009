"""Tables that are more than columns of numbers: COMSOL's, dates, workbooks and MATLAB's."""

import re
from contextlib import nullcontext
from datetime import datetime
from zipfile import ZipFile

import numpy as np
import pytest
from numpy.testing import assert_equal
from openpyxl import Workbook
from scipy.io import savemat

from pinnsweep.problem import load_problem
from pinnsweep.scoring import truth_of
from pinnsweep.support.errors import InputError
from pinnsweep.tables import names, read_table
from pinnsweep.tables.workbook import sheet_as_text


@pytest.fixture
def read(tmp_path):
    def read(text, required=("x", "t"), optional=("u", "v"), **options):
        (tmp_path / "table.dat").write_text(text, encoding="utf-8")
        return read_table(tmp_path / "table.dat", required, optional, **options)

    return read


def refused(message):
    return pytest.raises(InputError, match=re.escape(message))


COMSOL = "% Model:     rod.mph\n% Nodes:     2\n% Description:   因变量 u\n"


@pytest.mark.parametrize(
    "table",
    [
        "% X      u (1) @ t=0      u (1) @ t=0.5\n1    2    4\n3    6    8\n",
        "% x u @ t=0 u @ t=5E-1\n1 2 4\n3 6 8\n",
        "% X,u (m/s) @ t=0,u (m/s) @ t=0.5\n1,2,4\n3,6,8\n",
        "% x   u @ t=0 s   u @ t=0.5 s\n1 2 4\n3 6 8\n",
        "% x u @ t=0, Re=100 u @ t=0.5, Re=100\n1 2 4\n3 6 8\n",
        "% x T (K) @ t=0 u @ t=0 T (K) @ t=0.5 u @ t=0.5\n1 0 2 0 4\n3 0 6 0 8\n",
    ],
)
def test_a_column_for_each_time_becomes_rows(read, table):
    expected = {"x": [1, 3, 1, 3], "t": [0, 0, 0.5, 0.5], "u": [2, 6, 4, 8]}
    assert_equal(read(COMSOL + table), expected)


def test_several_fields_and_parameters_keep_their_values(read):
    table = read("x,u @ t=1; k=2,v @ t=1; k=2,u @ t=1; k=3\n0,4,5,6\n", ["x", "t", "k"])
    assert_equal(table, {"x": [0, 0], "t": [1, 1], "k": [2, 3], "u": [4, 6], "v": [5, np.nan]})


def test_a_parameter_that_the_problem_lacks_must_have_one_value(read):
    one = COMSOL + "% x     y     u @ Re=100     v @ Re=100\n0 1 2 3\n"
    assert_equal(read(one, ["x", "y"]), {"x": [0], "y": [1], "u": [2], "v": [3]})
    assert_equal(read(one, ["x", "y"], header=["x", "y", "u", "v"]), read(one, ["x", "y"]))
    two = "% x   u @ Re=100   u @ Re=400\n0 1 2\n"
    with refused("both 'u @ Re=100' and 'u @ Re=400' could be the column 'u'"):
        read(two, ["x"])
    assert read(two, ["x"], ["u @ Re=400"])["u @ Re=400"] == [2]
    with refused("no column is named 'u @ Re=7'"):
        read(one, ["x"], ["u @ Re=7"])


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["2020/3/10", "2020/2/28", "2020/3/1"], [11, 0, 2]),
        (["2020-03-10", "2020-03-10 06:00", "2020-03-11T12:00:00.0"], [0, 0.25, 1.5]),
        (["3/10/2020", "3/13/2020 6:00 PM"], [0, 3.75]),
        (["10.03.2020", "13.03.2020"], [0, 3]),
        (["10-Mar-20", "2-Apr-20"], [0, 23]),
        (['"March 10, 2020"', '"Apr 2, 2020"'], [0, 23]),
        (["2020-03-10T00:00Z", "2020-03-10T12:00+06:00"], [0, 0.25]),
    ],
)
def test_dates_are_days_since_the_first(read, capsys, cells, days):
    text = "".join(f"{cell},7\n" for cell in cells)
    assert_equal(read(f"t,u\n{text}", ["t"])["t"], days)
    assert "are read as days since 2020-0" in capsys.readouterr().err
    assert_equal(read(text, ["t"], header=["t", "u"])["t"], days)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1/1/2020", "1/2/2020"], "line 3 has '1/2/2020' in column 't', which could be 01 Feb"),
        (["20/03/10", "20/03/11"], "could be 20 March 2010 or 10 March 2020"),
        (["13/1/2020", "1/13/2020"], "line 3 has '1/13/2020' in column 't', which is no date, or"),
        (["2021-02-28", "2021-02-29"], "line 3 has '2021-02-29'"),
        (["2021-02-28", "5"], "line 3 has '5'"),
        (["2021-02-28 10:00Z", "2021-02-28 11:00"], "only some dates"),
    ],
)
def test_doubtful_dates_are_refused(read, cells, message):
    with refused(message):
        read("t,u\n" + "".join(f"{cell},7\n" for cell in cells), ["t"])


def test_rows_that_start_like_comments_are_read_or_reported(read, capsys):
    assert_equal(read("probe,x,u\n#1,0.1,1\n#2,0.2,3\n", ["x"]), {"x": [0.1, 0.2], "u": [1, 3]})
    read("probe,x,u\n# calibrated, twice, today\nA,0.1,1\n", ["x"])
    assert not capsys.readouterr().err
    assert read("probe,x,u\n#1,0.1,1\nB,0.2,3\n%3,0.3,4\n", ["x"])["u"] == [3]
    assert re.search("skipped 2 .* fit the header.* line 2", capsys.readouterr().err)
    with refused("no rows below the header"):
        read("x,u\n#0.1,1\n", ["x"])


@pytest.mark.parametrize(
    ("header", "name", "rivals"),
    [
        ("x,time,T,u", "t", "'time' and 'T'"),
        ("x,T [K],Zeit (s),u", "t", "'Zeit (s)' and 'T [K]'"),
        ("x,t,Temperature,u", "T", "'Temperature' and 't'"),
    ],
)
def test_a_letter_in_the_other_case_is_not_taken_past_a_rival(read, header, name, rivals):
    with refused(f"both {rivals} could be the column '{name}'"):
        read(f"{header}\n1,2,3,4\n", ["x", name])


def test_a_rival_is_settled_by_naming_a_column(read):
    assert read("x,time,T,u\n1,2,3,4\n", ["x", "time"])["time"] == [2]
    assert read("x,time,T,u\n1,2,3,4\n", ["x", "T"])["T"] == [3]
    assert read("x,time,t,u\n1,2,3,4\n")["t"] == [3]


def test_matching_names_is_linear_in_their_number(read, monkeypatch):
    def spellings(count):
        calls.clear()
        wanted = [f"pixel{i}" for i in range(count)]
        table = read(
            f"{','.join(wanted).upper()}\n{','.join(map(str, range(count)))}\n", wanted, ()
        )
        assert table[wanted[-1]] == [count - 1]
        return len(calls)

    calls, bare = [], names._bare
    monkeypatch.setattr(names, "_bare", lambda name: calls.append(name) or bare(name))
    assert 0 < spellings(2000) < 11 * spellings(200)


@pytest.fixture
def workbook(tmp_path):
    def workbook(sheets, **options):
        book = Workbook()
        for title, rows in sheets.items():
            page = book.create_sheet(title)
            for row in rows:
                page.append(row)
        book.save(tmp_path / "book.xlsx")
        return read_table(tmp_path / "book.xlsx", ["t"], ["u"], **options)

    return workbook


def test_a_sheet_reads_as_its_text_would(workbook):
    rows = [["Run 7"], [], [None, "t [d]", "u", "note"], [None, datetime(2020, 3, 10), 1.234]]
    rows += [[None, datetime(2020, 3, 11, 12), None, "two\nlines"], [None, "2020-03-12", 0.1]]
    sheets = {"About": [["u against t"]], "Data": rows}
    assert_equal(workbook(sheets), {"t": [0, 1.5, 2], "u": [1.234, np.nan, 0.1]})
    assert_equal(
        workbook({"A": [["t", "u"], [1.234, "1,250"]]}, decimal=","), {"t": 1.234, "u": 1.25}
    )
    with refused("line 3 has '#DIV/0!' in column 'u'"):
        workbook({"A": [["t", "u"], [1, 2], [2, "#DIV/0!"]]})


def test_a_sheet_may_number_its_rows_and_have_a_mean_beside_them(workbook):
    rows = [["#", "t", "u", "note"], [1, 0, 5], [2, 10, 3]]
    assert_equal(workbook({"A": rows}), {"t": [0, 10], "u": [5, 3]})
    rows = [["t", "u"], [0, 5, "mean", 4], [10, 3, 4.5]]
    assert_equal(workbook({"A": rows}), {"t": [0, 10], "u": [5, 3]})


def test_far_cells_of_a_sheet_add_nothing_to_read(tmp_path):
    page = (book := Workbook()).active
    for row in (["t", "u"], [0, 5]):
        page.append(row)
    page["XFD1"].number_format = page["A20000"].number_format = "0.00"
    page["XFC3"] = "note"
    book.save(file := tmp_path / "book.xlsx")
    assert len(sheet_as_text(file.read_bytes(), names.Wanted(("t",), ("u",)), None, ".")) < 1000
    assert_equal(read_table(file, ["t"], ["u"]), {"t": [0], "u": [5]})


@pytest.mark.parametrize(
    ("saved", "value"),
    [
        ("><f>A3</f><v></v>", None),
        ("><f>A3</f><v>0</v>", None),
        ("><f>A3</f><v>7</v>", 7),
        (' t="str"><f>""</f><v></v>', np.nan),
    ],
)
def test_a_formula_needs_its_saved_value(workbook, tmp_path, saved, value):
    assert workbook({"A": [["t", "u", "other"], [1, 2, "=A2"]]})["u"] == [2]
    with refused("cell B3 has a formula, but its value was not saved"):
        workbook({"A": [["t", "u"], [1, 2], [7, "=A3"]]})
    with ZipFile(tmp_path / "book.xlsx") as old, ZipFile(tmp_path / "new.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(r'(?<=r="B3").*?(?=</c>)', saved, old.read(name).decode()))
    with refused("cell B3 has a formula") if value is None else nullcontext():
        assert_equal(read_table(tmp_path / "new.xlsx", ["t"], ["u"])["u"], [2, value])


def test_a_sheet_is_never_guessed(workbook):
    sheets = {"A": [["t", "u"], [1, 2]], "2024": [["t", "u"], [3, 4]]}
    with refused("could be on the sheet 'A' or '2024'"):
        workbook(sheets)
    assert workbook(sheets, sheet=2024)["u"] == [4]
    with refused("there is no sheet 'B'"):
        workbook(sheets, sheet="B")


def test_matlab_variables_and_structs(tmp_path):
    x, file = np.array([1.0, 2, 3]), tmp_path / "a.mat"
    savemat(file, {"x": x, "run": {"u": x**2 + 1e-12j}, "note": "text"})
    assert_equal(read_table(file, ["x"], ["run.u"]), {"x": x, "run.u": x**2})
    file.write_bytes(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    with refused("MATLAB 7.3 files are not read. Write it in MATLAB or Octave with: save("):
        read_table(file, ["x"])


def test_a_matlab_grid_is_a_reference_given_its_names_and_axes(tmp_path):
    x, t = np.linspace(0, 1, 4)[:, None], np.linspace(0, 1, 3)[:, None]
    savemat(tmp_path / "shock.mat", {"x": x, "t": t, "usol": x + 10 * t.T})
    problem = {
        "domain": {"x": [0, 1], "t": [0, 1]},
        "equations": {"drift": "u_t = 10"},
        "conditions": {"start": "u = x at t = 0"},
        "reference": {"file": "shock.mat", "columns": {"u": "usol"}, "axes": ["x", "t"]},
    }
    assert truth_of(load_problem(problem, str(tmp_path / "shock.yaml")))
    table = read_table(tmp_path / "shock.mat", ["x", "t"], ["usol"], ["x", "t"])
    assert_equal(table["usol"], table["x"] + 10 * table["t"])
    assert len(table["usol"]) == 12
