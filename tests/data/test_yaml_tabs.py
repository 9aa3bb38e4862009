import pytest

from pinnsweep.settings.yaml_file import read_yaml
from pinnsweep.support.errors import InputError


@pytest.mark.parametrize(
    ("text", "content"),
    [
        ("a:\n\tb:\n\t\tc: 1\n  # remark\n\td: 2\n", {"b": {"c": 1}, "d": 2}),
        ("a:\n    b: 1\n\tc: 2\n", {"b": 1, "c": 2}),
        ("a:\n\tb: 1\n  c: 2\n", {"b": 1, "c": 2}),
        ("a:\n\t- b: 1\n\t  c: 2\n", [{"b": 1, "c": 2}]),
        ("a:\n\t- b: 1\n\t\tc: 2\n", [{"b": 1, "c": 2}]),
    ],
)
def test_tabs_with_one_meaning_load(tmp_path, text, content):
    (tmp_path / "f.yaml").write_text(text)
    assert read_yaml(tmp_path / "f.yaml")[1] == {"a": content}


@pytest.mark.parametrize(
    ("text", "line"), [("a:\n  b:  # remark\n\tc: 1\n", 3), ("a:\n  b:\n    c: 1\n\td: 2\n", 4)]
)
def test_nesting_that_depends_on_the_tab_width_is_refused(tmp_path, text, line):
    (tmp_path / "f.yaml").write_text(text)
    with pytest.raises(InputError, match=f"line {line}: tabs and spaces"):
        read_yaml(tmp_path / "f.yaml")
