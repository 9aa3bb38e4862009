import re

import numpy as np
import pytest
from numpy.testing import assert_equal

from pinnsweep.support.errors import InputError
from pinnsweep.tables import read_table

X, T = np.array([1.0, 2, 3]), np.array([10.0, 20, 30])
U = X[:, None] + T


@pytest.fixture
def read(tmp_path):
    def read(axes=None, **arrays):
        np.savez(tmp_path / "table.npz", **arrays)
        return read_table(tmp_path / "table.npz", ["x", "t"], ["u"], axes)

    return read


@pytest.mark.parametrize(
    "arrays",
    [
        {"axes": ["x", "t"], "x": X, "t": T, "u": U},
        {"axes": ["t", "x"], "x": X[:, None], "t": T[None], "u": U.T},
        {"x": np.repeat(X, 3), "T": np.tile(T, 3), "u": U.reshape(-1, 1), "note": "text"},
        {"x": np.tile(X, (3, 1)), "t": np.tile(T, (3, 1)).T, "u": U.T},
    ],
)
def test_values_keep_their_points(read, arrays):
    table = read(**arrays)
    assert_equal(table["u"], table["x"] + table["t"])
    assert sorted(table["u"]) == sorted(U.ravel())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({}, "`axes: [x, t]` or `axes: [t, x]`. The file cannot tell which"),
        ({"t": T[:2], "u": U.T[:2]}, "For values on a grid, name its axes: `axes: [t, x]`."),
        ({"x": X[:2], "u": X}, "x (2,), t (3,), u (3,). Save each with one value for each point."),
        ({"axes": ["x", "x"]}, "must name coordinates, each once"),
        ({"axes": "x"}, "`axes` must be a list"),
        ({"axes": ["x", "t"], "u": U[:2]}, "has shape (2, 3), but `axes: [x, t]` means (3, 3)"),
        ({"u": U + 1j}, "'u' does not hold real numbers"),
        ({"u": np.array([{}], object)}, "'u' does not hold real numbers"),
        ({"x": X * np.nan}, "'x' has a value that is not finite"),
    ],
)
def test_nothing_is_guessed(read, change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(**{"x": X, "t": T, "u": U, **change})


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.npz", "not a whole .npz file"),
        ("a.xlsx", "not a whole .xlsx file"),
        ("a.mat", "not a whole .mat file"),
        ("a.ods", "Save the table as CSV"),
    ],
)
def test_other_files_are_refused(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"PK\3\4")
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name, ["x"])


def test_a_column_of_a_matrix_is_named_as_the_refusal_says(tmp_path):
    file, points = tmp_path / "a.npz", np.column_stack([X, T])
    np.savez(file, X=points, y=U)
    for required in ["x", "t"], ["x"]:  # one name is missing, or the shapes differ
        with pytest.raises(InputError, match=re.escape('as in `columns: {x: "X[:, 0]"}`')):
            read_table(file, required, ["y"])
    table = read_table(file, ["X[:, 0]", "X[:,-1]"], ["y[:, 2]"])
    assert_equal(table, {"X[:, 0]": X, "X[:,-1]": T, "y[:, 2]": U[:, 2]})
    with pytest.raises(
        InputError, match=re.escape("no part of 'X', which has shape (3, 2). Count")
    ):
        read_table(file, ["X[:, 2]"])
    with pytest.raises(InputError, match="no column is named 'Z'"):
        read_table(file, ["Z[:, 0]"])
