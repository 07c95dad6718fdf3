import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.errors import InputError
from kaldiwrap.formats.options import format_options, parse_option_value, parse_options, read_options


@given(st.dictionaries(st.from_regex(r"[a-z][a-z_]*", fullmatch=True), st.from_regex(r"[\w.:=-]+", fullmatch=True)))
def test_options_round_trip(options):
    assert parse_options(" ".join(format_options(options)), "text") == options


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_config_with_comments_crlf_and_bom(encoding, tmp_path):
    text = "# MFCCs\r\n--use-energy = false  # not --this=1\r\n\r\n--Num_Ceps=9 --num-ceps=12\r\n--snip-edges"
    (tmp_path / "mfcc.conf").write_bytes(text.encode(encoding))
    assert read_options(tmp_path / "mfcc.conf") == {"use_energy": "false", "num_ceps": "12", "snip_edges": "true"}


def test_values_are_read_as_kaldi_reads_them():
    assert [parse_option_value("a", text, bool, "file") for text in ("T", "", "0", "False")] == [
        True,
        True,
        False,
        False,
    ]
    with pytest.raises(InputError, match="file: --use-energy must be true or false, not 'no'"):
        parse_option_value("use_energy", "no", bool, "file")
