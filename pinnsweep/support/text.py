"""Text files in the encodings that editors, spreadsheets and instruments save them in."""

from pathlib import Path

from pinnsweep.support.errors import InputError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_NOT_TEXT = "this is not text in UTF-8, UTF-16 or cp1252. Save it as UTF-8 text."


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
    import chardet  # with its tables, a tenth of a second

    found = chardet.detect(content, include_encodings=_ENCODINGS, max_bytes=len(content) + 1)
    try:
        text = content.decode(found["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise InputError(_NOT_TEXT) from None
    if "\0" in text:
        raise InputError(_NOT_TEXT)
    # Files joined end to end keep their marks, and DOS programs end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").removesuffix("\x1a")
    return text.replace("\r\n", "\n").replace("\r", "\n")
