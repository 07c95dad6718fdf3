import io

import kaldi_native_io
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from kaldiwrap.errors import InputError
from kaldiwrap.formats.archive import ScpIndex, encode_archive, parse_archive, read_archive
from kaldiwrap.formats.fst import Fst
from kaldiwrap.runtime.process import build_command, run_pipeline

ARRAYS = arrays(st.sampled_from(["<f4", "<f8"]), array_shapes(max_dims=2, min_side=0)) | arrays(
    "<i4", st.integers(0, 9)
)


@given(st.dictionaries(st.text("aé-_1", min_size=1), ARRAYS, max_size=4))
def test_archives_round_trip(entries):
    parsed = parse_archive(b"".join(encode_archive(entries.items())))
    assert list(parsed) == list(entries)
    for key, array in entries.items():
        np.testing.assert_array_equal(parsed[key], array, strict=True)


@given(ARRAYS, st.data())
def test_truncated_archive_raises_eof_error(array, data):
    encoded = b"".join(encode_archive([("key", array)]))
    with pytest.raises(EOFError):
        list(read_archive(io.BytesIO(encoded[: data.draw(st.integers(1, len(encoded) - 1))])))


def test_an_independent_reader_follows_our_script_file(tmp_path):
    directory = tmp_path / "a, b: é"
    directory.mkdir()
    matrices = {key: np.random.default_rng(0).random((rows, 3), np.float32) for key, rows in {"a": 2, "b": 5}.items()}
    ScpIndex.write_archive(directory / "m.ark", matrices.items()).save(directory / "m.scp")
    with kaldi_native_io.SequentialFloatMatrixReader(f"scp:{directory / 'm.scp'}") as reader:
        assert {key: value.tolist() for key, value in reader} == {k: v.tolist() for k, v in matrices.items()}
    (directory / "m.ark").write_bytes((directory / "m.ark").read_bytes()[:-1])
    with pytest.raises(InputError, match="the entry for b is damaged"):
        list(ScpIndex.load(directory / "m.scp").read_entries("ab"))


def test_openfst_reads_our_transducers(tmp_path):
    columns = [np.array(column) for column in ([1, 0, 0], [2, 1, 2], [7, 9, 3], [0, 4, 5], [0.5, 1.5, 0.0])]
    Fst(*columns, final=np.array([np.inf, np.inf, 2.0])).save(tmp_path / "a.fst", "input")
    printed = run_pipeline(build_command("fstprint", tmp_path / "a.fst")).decode().replace("\t", " ")
    assert printed.splitlines() == ["0 2 3 5", "0 1 9 4 1.5", "1 2 7 0 0.5", "2 2"]
