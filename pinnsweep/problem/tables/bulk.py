"""The rows of a large, clean text table, through pandas' parser."""

import io
import warnings
from collections.abc import Collection

import numpy as np

_NOT_MEASURED = ["", "nan", "NaN", "NA", "N/A", "n/a", "null", "NULL"]
_PLAIN = bytes(range(32, 127)).translate(None, b'"#%')  # no quote, comment or control character


def read_in_bulk(
    body: bytes, separator: str, width: int, positions: Collection[int], mark: str
) -> dict[int, np.ndarray] | None:
    """Return these columns, or None unless every line is a full row with plain numbers in them.

    The values are those that `to_numbers` gives. Everything else is left to it, to read or refuse.
    """
    import pandas as pd

    body = body.rstrip(b"\r\n")
    spaced = separator == " "
    skeleton = body.translate(None, _PLAIN + b"\t" if spaced else _without(separator))
    rows, end = skeleton.count(b"\n") + 1, b"\r\n" if b"\r" in skeleton else b"\n"
    gaps = b"" if spaced else separator.encode() * (width - 1)
    if mark == separator or skeleton + end != (gaps + end) * rows:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # mixed types; and 3.1 is exact unasked
            frame = pd.read_csv(
                io.BytesIO(body),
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
    return {position: column.astype(np.float64, copy=False) for position, column in columns.items()}


def _without(separator: str) -> bytes:
    return _PLAIN.replace(separator.encode(), b"")
