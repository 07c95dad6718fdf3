"""Kaldi's binary encoding of tokens, numbers, vectors and matrices."""

import struct
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from kaldiwrap.errors import InputError

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]

HEADER = b"\0B"
SIZED_INT = np.dtype([("size", "u1"), ("value", "<i4")])
_FLOAT_TYPES: dict[bytes, np.dtype[Any]] = {b"F": np.dtype("<f4"), b"D": np.dtype("<f8")}


def encode_integer(value: int) -> bytes:
    return struct.pack("<bi", 4, value)


def encode_double(value: float) -> bytes:
    return struct.pack("<bd", 8, value)


def encode_array_header(shape: tuple[int, ...], precision: bytes = b"F") -> bytes:
    return precision + (b"V " if len(shape) == 1 else b"M ") + b"".join(map(encode_integer, shape))


def encode_array(array: NDArray[Any]) -> tuple[bytes, memoryview]:
    """Return the header and data of a matrix, vector or integer vector, without copying where possible."""
    if array.dtype.kind == "f":
        header = encode_array_header(array.shape, b"D" if array.dtype.itemsize == 8 else b"F")
        data = np.ascontiguousarray(array)
    else:
        header, data = encode_integer(len(array)), np.empty(len(array), SIZED_INT)
        data["size"], data["value"] = 4, array
    return header, data.reshape(-1).view(np.uint8).data


def read_exactly(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size) if size >= 0 else b""
    if len(data) != size:
        raise EOFError("unexpected end of data")
    return data


def read_integer(stream: IO[bytes]) -> int:
    return int(struct.unpack("<xi", read_exactly(stream, 5))[0])


def expect_token(stream: IO[bytes], token: bytes) -> None:
    if (actual := read_exactly(stream, len(token))) != token:
        raise ValueError(f"expected {token!r} but found {actual!r}")


def read_array(stream: IO[bytes]) -> NDArray[Any]:
    kind = read_exactly(stream, 1)
    if kind == b"\4":
        (length,) = struct.unpack("<i", read_exactly(stream, 4))
        return np.frombuffer(read_exactly(stream, 5 * length), SIZED_INT)["value"].copy()
    rank = {b"V ": 1, b"M ": 2}.get(read_exactly(stream, 2))
    if kind not in _FLOAT_TYPES or not rank:
        raise ValueError("expected an uncompressed matrix or vector")
    shape, dtype = [read_integer(stream) for _ in range(rank)], _FLOAT_TYPES[kind]
    size = shape[0] * (shape[1] if rank == 2 else 1) * dtype.itemsize
    return np.frombuffer(read_exactly(stream, size), dtype).reshape(shape)


def save_matrix(path: Path, matrix: Floats) -> None:
    path.write_bytes(b"".join([HEADER, *encode_array(matrix)]))


def load_matrix(path: Path) -> Floats:
    with path.open("rb") as stream:
        try:
            expect_token(stream, HEADER)
            return read_array(stream)
        except (EOFError, ValueError, MemoryError) as error:
            raise InputError(f"is not a complete binary Kaldi matrix: {error}", path) from error
