"""Text files in the encodings that editors, spreadsheets and instruments save them in."""

import codecs
from pathlib import Path

from pinnsweep.support.errors import InputError

# UTF-32 comes first: its little-endian mark starts with that of UTF-16.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def unreadable(path: Path | str, error: OSError) -> InputError:
    return InputError(f"{path}: cannot read it ({error.strerror}). Check the path.")


def read_text(path: Path | str) -> str:
    """The file as UTF-8, UTF-16, UTF-32 or cp1252, without byte-order marks and with `\\n` ends."""
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise unreadable(path, error) from None
    try:
        text = _decode(content)
    except UnicodeDecodeError:
        text = None
    if text is None or "\0" in text:
        raise InputError(
            f"{path}: this is not text in UTF-8, UTF-16 or cp1252. Save it as UTF-8 text."
        )
    # Files joined end to end keep their marks, and DOS programs end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").removesuffix("\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _decode(content: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if content.startswith(mark):
            return content.decode(encoding)
    # Without a mark, UTF-16 shows in the zero that accompanies each ASCII character.
    for encoding, high_bytes in (("utf-16-le", content[1::2]), ("utf-16-be", content[::2])):
        if 2 * high_bytes.count(0) > len(high_bytes):
            return content.decode(encoding)
    try:
        return content.decode("utf-8")
    except UnicodeDecodeError:
        return content.decode("cp1252")
