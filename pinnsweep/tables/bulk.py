"""The rows of a large, clean text table, through pandas' parser."""

import io
import warnings
from collections.abc import Collection

import numpy as np

_NOT_MEASURED = ["", "nan", "NaN", "NA", "N/A", "n/a", "null", "NULL"]
_PLAIN = bytes(range(32, 127)).translate(None, b'"#%')  # no quote, comment or control character


def read_in_bulk(
    content: bytes, start: int, separator: str, width: int, positions: Collection[int], mark: str
) -> dict[int, np.ndarray] | None:
    """Return these columns of the lines from byte `start` on, with the values of `to_numbers`.

    Return None unless every line is a full row, with plain numbers in these columns.
    """
    import pandas as pd

    spaced = separator == " "
    cells = _PLAIN + b"\t" if spaced else _PLAIN.replace(separator.encode(), b"")
    # Deleting the cells' characters leaves the separators and line ends, which show whether every
    # row is full. Slicing the content first would copy it.
    above = len(content[:start].translate(None, cells))
    below = len(content[-80:]) - len(content[-80:].rstrip(b"\r\n"))
    skeleton = content.translate(None, cells)[above : -below or None]
    rows, end = skeleton.count(b"\n") + 1, b"\r\n" if b"\r" in skeleton else b"\n"
    gaps = b"" if spaced else separator.encode() * (width - 1)
    if mark == separator or skeleton + end != (gaps + end) * rows:
        return None
    body = io.BytesIO(content)
    body.seek(start)
    try:
        with warnings.catch_warnings(action="ignore"):  # about mixed types, and `float_precision`
            frame = pd.read_csv(
                body,
                sep=r"\s+" if spaced else separator,
                header=None,
                usecols=None if spaced else sorted(positions),
                decimal=mark,
                keep_default_na=False,
                na_values=_NOT_MEASURED,
                float_precision="round_trip",
            )
    except ValueError:
        return None
    # Between spaces, a short row shows only as a gap in the last column.
    if len(frame) != rows or (spaced and (frame.shape[1] != width or frame[width - 1].hasnans)):
        return None
    columns = {position: frame[position].to_numpy() for position in positions}
    if any(c.dtype.kind not in "if" or np.isinf(c).any() for c in columns.values()):
        return None
    return {position: np.require(column, np.float64, "W") for position, column in columns.items()}
