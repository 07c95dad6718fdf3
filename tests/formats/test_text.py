import gzip
import unicodedata

import pytest

from kaldiwrap.errors import InputError
from kaldiwrap.formats import text
from kaldiwrap.formats.text import read_lines, read_text

CLEAN = "déjà vu\n\n„groß“ señor €"


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "windows-1252"])
def test_encodings_and_line_ends(tmp_path, encoding, line_end):
    (tmp_path / "a").write_bytes(CLEAN.replace("\n", line_end).encode(encoding))
    assert list(read_lines(tmp_path / "a")) == [(1, "déjà vu"), (3, "„groß“ señor €")]


def test_big_endian_as_praat_saves_it_decomposed_and_gzipped(tmp_path):
    content = ("\ufeff" + unicodedata.normalize("NFD", CLEAN)).encode("utf-16-be")
    (tmp_path / "a.gz").write_bytes(gzip.compress(content))
    assert read_text(tmp_path / "a.gz") == CLEAN


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "windows-1252"])
@pytest.mark.parametrize("block_size", [20, 21, 22, 23])
def test_line_numbers_across_blocks(tmp_path, monkeypatch, encoding, block_size):
    monkeypatch.setattr(text, "_BLOCK_BYTES", block_size)
    (tmp_path / "a").write_bytes(("été\n\n" * 50).encode(encoding))
    assert list(read_lines(tmp_path / "a")) == [(number, "été") for number in range(1, 100, 2)]


@pytest.mark.parametrize("line_number", [1, 2])
def test_utf8_with_a_stray_byte_is_rejected_at_its_line(tmp_path, line_number):
    lines = ["déjà été\n".encode()]
    lines.insert(line_number - 1, "café\n".encode("windows-1252"))
    (tmp_path / "a").write_bytes(b"".join(lines))
    with pytest.raises(InputError, match=rf"a:{line_number}: .*UTF-8"):
        read_text(tmp_path / "a")


@pytest.mark.parametrize(("name", "content"), [("a", b"RIFF\0\0\1"), ("a.gz", gzip.compress(b"abc")[:-6])])
def test_binary_and_truncated_files(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_text(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_literal_replacement_character_is_text(tmp_path, caplog, encoding):
    (tmp_path / "a").write_text("one\ncaf\ufffd\n", encoding)
    assert read_text(tmp_path / "a") == "one\ncaf\ufffd\n"
    assert "a:2: U+FFFD" in caplog.text


def test_empty_and_missing_files(tmp_path):
    (tmp_path / "a").touch()
    assert read_text(tmp_path / "a") == ""
    with pytest.raises(InputError, match="No such file"):
        read_text(tmp_path / "b")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_utf16_without_bom_and_utf32_with_bom(tmp_path, encoding):
    (tmp_path / "a").write_bytes(CLEAN.encode(encoding))
    assert read_text(tmp_path / "a") == CLEAN


@pytest.mark.parametrize("names", ["José", "OTTO\nZoë\n", "Åsa\nMüller\n"])
def test_short_windows_1252_name_list(tmp_path, names):
    (tmp_path / "a").write_bytes(names.encode("windows-1252"))
    assert read_text(tmp_path / "a") == names


@pytest.mark.parametrize("prefix", ["one two\n" * 9, "# coding: cp1252\n" * 4, "a\x1b[0m\n" * 9, "a" * 39, "日" * 20])
def test_utf8_after_the_first_block(tmp_path, monkeypatch, prefix):
    monkeypatch.setattr(text, "_BLOCK_BYTES", 40)
    (tmp_path / "a").write_bytes(f"{prefix}été\n".encode())
    assert read_text(tmp_path / "a") == f"{prefix}été\n"
