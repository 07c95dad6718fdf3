import gc
import os
import weakref
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.audio import AudioSource
from kaldiwrap.formats.archive import ScpIndex
from kaldiwrap.runtime.cluster.mailbox import ResourceUsage
from kaldiwrap.runtime.cluster.messages import read_message, write_message
from kaldiwrap.runtime.jobs import split_evenly

ATOMS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary()
VALUES = st.recursive(
    ATOMS, lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(ATOMS, inner), max_leaves=12
)


@pytest.fixture(scope="module")
def round_trip(tmp_path_factory):
    def write_and_read(value, memory_map=False):
        write_message(path, value)
        return read_message(path, memory_map)

    path = tmp_path_factory.mktemp("messages") / "message"
    return write_and_read


@given(VALUES)
def test_plain_values_round_trip(round_trip, value):
    assert repr(round_trip(value)) == repr(value)


@pytest.mark.parametrize("memory_map", [False, True])
def test_arrays_keep_their_type_shape_and_order(round_trip, memory_map):
    grid = np.arange(12, dtype=np.float32).reshape(3, 4)
    arrays = [np.ones(3, bool), grid, grid.T, grid[::2, ::-1], np.empty((0, 5)), np.int16(7), np.empty(0)]
    for before, after in zip(arrays, round_trip(arrays, memory_map), strict=True):
        assert (type(after), after.dtype, after.flags.fnc) == (type(before), before.dtype, before.flags.fnc)
        assert after.flags.aligned and np.array_equal(before, after)


def test_kaldiwrap_objects_and_functions_round_trip(round_trip):
    values = [
        AudioSource(Path(os.fsdecode(b"caf\xe9.wav")), 1.5),
        ResourceUsage(0.1, 2),
        ScpIndex(a=("b", 3)),
        frozenset("xy"),
    ]
    assert [(type(value), value) for value in round_trip(values)] == [(type(value), value) for value in values]
    assert round_trip(partial(split_evenly, [1, 1], max_parts=2))(float) == [[1], [1]]


@pytest.mark.parametrize("value", [lambda: None, os.getcwd, object(), ResourceUsage(0, 0)._replace])
def test_foreign_objects_cannot_be_serialized(round_trip, value):
    with pytest.raises(TypeError, match="cannot be sent"):
        round_trip(value)


@pytest.mark.parametrize("name", ["os:getcwd", "kaldiwrap.runtime.jobs:os.getcwd"])
def test_foreign_names_cannot_be_deserialized(tmp_path, name):
    (tmp_path / "message").write_text(f'{{"name": "{name}"}}\n')
    with pytest.raises(TypeError, match="not part of kaldiwrap"):
        read_message(tmp_path / "message")


def test_arrays_are_freed_without_the_garbage_collector(round_trip):
    gc.disable()
    try:
        before = np.ones(9)
        (after,) = round_trip([before])
        references = [weakref.ref(array) for array in (before, after, after.base)]
        del before, after
        assert not any(reference() is not None for reference in references)
    finally:
        gc.enable()
