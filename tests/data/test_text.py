import codecs

import pytest

from pinnsweep.support.errors import InputError
from pinnsweep.support.text import read_text

TEXT = "# 20 °C, 5 µm, Müller\nx: 1\n"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (b"", "cp1252"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
def test_every_encoding_gives_the_same_text(tmp_path, mark, encoding, end):
    (tmp_path / "file").write_bytes(mark + TEXT.replace("\n", end).encode(encoding))
    assert read_text(tmp_path / "file") == TEXT


def test_joined_files_lose_their_inner_marks(tmp_path):
    (tmp_path / "file").write_bytes(2 * TEXT.encode("utf-8-sig") + b"\x1a")
    assert read_text(tmp_path / "file") == 2 * TEXT


@pytest.mark.parametrize("content", [b"PK\3\4\0\0abcdef", b"\x81\x8d", TEXT.encode("utf-16")[:-1]])
def test_other_bytes_are_refused_by_name(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InputError, match=r"file: this is not text .* Save it as UTF-8"):
        read_text(tmp_path / "file")


@pytest.mark.parametrize("name", ["absent", "."])
def test_an_unreadable_path_is_bad_input(tmp_path, name):
    with pytest.raises(InputError, match="cannot read it"):
        read_text(tmp_path / name)


@pytest.mark.parametrize("text", ["# x m²\nsteps: 5\n", "é\n1\n", "T (°C);€\n1;2\n", "±", ""])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_short_files_are_not_taken_for_another_encoding(tmp_path, text, encoding):
    (tmp_path / "file").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "file") == text


def test_one_greek_letter_among_numbers_stays_greek(tmp_path):
    text = "ν\n" + 400 * "0.9379\n"
    (tmp_path / "file").write_bytes(text.encode())
    assert read_text(tmp_path / "file") == text
