import struct

import pytest

from kaldiwrap.acoustic.context_dependency import ContextDependency
from kaldiwrap.runtime.process import build_command, run_pipeline

TEXT_TREE = "ContextDependency 3 1 ToPdf TE 1 3 ( NULL CE 0 SE 2 [ 0 2 ] { TE -1 2 ( CE 1 CE 2 ) CE 3 } ) "


@pytest.fixture
def binary_path(tmp_path):
    (tmp_path / "text").write_text(f"{TEXT_TREE} EndContextDependency ")
    run_pipeline(build_command("copy-tree", tmp_path / "text", tmp_path / "binary"))
    return tmp_path / "binary"


@pytest.mark.parametrize("name", ["text", "binary"])
def test_saved_tree_is_identical_to_kaldis(binary_path, tmp_path, name):
    tree = ContextDependency.load(tmp_path / name)
    tree.save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == binary_path.read_bytes()
    assert (tree.num_pdfs, tree.has_wide_context) == (4, False)


def test_truncated_tree_or_negative_size_is_rejected(binary_path):
    data = binary_path.read_bytes()
    size_offset = data.index(b"SE ") + 9
    negative_size = data[:size_offset] + struct.pack("<i", -4) + data[size_offset + 4 :]
    for corrupt_data in (negative_size, *(data[:length] for length in range(len(data)))):
        with pytest.raises((ValueError, EOFError, struct.error)):
            ContextDependency.parse(corrupt_data, binary_path)
