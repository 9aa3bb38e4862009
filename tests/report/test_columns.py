"""The table of result columns."""

from pathlib import Path

import pytest

from pinnsweep.store.result import COLUMNS


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_the_manual_lists_every_column(column):
    manual = (Path(__file__).parents[2] / "docs/formats.md").read_text(encoding="utf-8")
    listing = manual[manual.index("| column |") :]
    assert f"`{column.traits.name or column.name}`" in listing
