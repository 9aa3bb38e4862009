"""Text files in the encodings that editors, spreadsheets and instruments save them in."""

from math import inf
from pathlib import Path

from charset_normalizer import from_bytes

from pinnsweep.support.errors import InputError

_NARROW = ["utf_8", "utf_16", "cp1252"]  # "utf_16" is tried only after its byte-order mark
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]  # these put a zero beside each ASCII byte


def unreadable(path: Path | str, error: OSError) -> InputError:
    return InputError(f"{path}: cannot read it ({error.strerror}). Check the path.")


def read_text(path: Path | str) -> str:
    """Return the file's text, as `decode` gives it."""
    try:
        return decode(Path(path).read_bytes())
    except OSError as error:
        raise unreadable(path, error) from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def decode(content: bytes) -> str:
    """Return the text, without byte-order marks and with `\\n` ends."""
    # Unguided, the library takes a short file's UTF-8 for cp1252, and its cp1252 for UTF-16.
    encodings, threshold = (_WIDE, 1) if b"\0" in content else (_NARROW, inf)
    matches = from_bytes(content, cp_isolation=encodings, threshold=threshold)
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)
    if match is None or "\0" in (text := str(match)):
        raise InputError("this is not text in UTF-8, UTF-16 or cp1252. Save it as UTF-8 text.")
    # Files joined end to end keep their marks, and DOS programs end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").removesuffix("\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n")
