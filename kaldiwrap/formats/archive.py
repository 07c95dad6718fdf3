"""Kaldi archives (ark): streams of keyed arrays, and the script files (scp) that index them."""

import gzip
import io
import itertools
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from kaldiwrap.errors import InputError
from kaldiwrap.formats import binary

ArchiveEntry = tuple[str, NDArray[Any]]

_CHUNK_BYTES = 1 << 20


def encode_archive(entries: Iterable[ArchiveEntry]) -> Iterator[bytes | memoryview]:
    for key, array in entries:
        header, data = binary.encode_array(array)
        yield f"{key} ".encode() + binary.HEADER + header
        yield data


def encode_waves(entries: Iterable[tuple[str, NDArray[np.int16]]], sample_rate: int) -> Iterator[bytes]:
    for key, samples in entries:
        size = samples.nbytes
        format_chunk = struct.pack("<ihhiihh", 16, 1, 1, sample_rate, 2 * sample_rate, 2, 16)
        riff = [b"RIFF", struct.pack("<I", 36 + size), b"WAVEfmt ", format_chunk, b"data", struct.pack("<I", size)]
        yield b"".join([f"{key} ".encode(), *riff, samples.tobytes()])


def read_chunks(path: Path) -> Iterator[bytes]:
    """Yield the bytes of `path`, decompressed if its suffix is `.gz`."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield from iter(partial(file.read, _CHUNK_BYTES), b"")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot be read: {getattr(error, 'strerror', None) or error}", path) from error


def read_key(stream: IO[bytes]) -> str:
    """Read the next entry's key, which is empty at the end of the archive."""
    return b"".join(itertools.takewhile(b" ".__ne__, iter(lambda: stream.read(1), b""))).decode()


def read_archive(stream: IO[bytes]) -> Iterator[ArchiveEntry]:
    while key := read_key(stream):
        binary.expect_token(stream, binary.HEADER)
        yield key, binary.read_array(stream)


def read_entry(stream: IO[bytes]) -> ArchiveEntry:
    for entry in read_archive(stream):
        return entry
    raise EOFError("unexpected end of archive")


def parse_archive(data: bytes) -> dict[str, NDArray[Any]]:
    return dict(read_archive(io.BytesIO(data)))


class ScpIndex(dict[str, tuple[str, int]]):
    """The archive path and byte offset of each key, as in a script (`.scp`) file."""

    @classmethod
    def write_archive(cls, path: Path, entries: Iterable[ArchiveEntry]) -> ScpIndex:
        index = cls()
        with index.open_writer(path) as write_entries:
            write_entries(entries)
        return index

    @contextmanager
    def open_writer(self, path: Path) -> Iterator[Callable[[Iterable[ArchiveEntry]], None]]:
        """Yield a function that appends entries to a new archive, and adds them to this index."""
        name = str(path.absolute())

        def write_entries(entries: Iterable[ArchiveEntry]) -> None:
            for key, array in entries:
                self[key] = name, stream.tell() + len(key.encode()) + 1
                stream.writelines(encode_archive([(key, array)]))

        with path.open("wb") as stream:
            yield write_entries

    @classmethod
    def load(cls, scp_path: Path) -> ScpIndex:
        index = cls()
        for line in scp_path.read_bytes().splitlines():
            key, location = os.fsdecode(line).split(maxsplit=1)
            name, _, offset = location.rpartition(":")
            index[key] = name, int(offset)
        return index

    def with_archive_path(self, archive_path: Path) -> ScpIndex:
        """Return a copy of this single-archive index that points to `archive_path`."""
        name = str(archive_path.absolute())
        return ScpIndex((key, (name, offset)) for key, (_, offset) in self.items())

    def save(self, scp_path: Path) -> None:
        rows = (f"{key} {name}:{offset}\n" for key, (name, offset) in sorted(self.items()))
        scp_path.write_bytes(os.fsencode("".join(rows)))

    def read_entries(self, keys: Iterable[str]) -> Iterator[ArchiveEntry]:
        for name, archive_keys in itertools.groupby(keys, lambda key: self[key][0]):
            with Path(name).open("rb") as stream:
                for key in archive_keys:
                    stream.seek(self[key][1])
                    try:
                        binary.expect_token(stream, binary.HEADER)
                        array = binary.read_array(stream)
                    except (EOFError, ValueError) as error:
                        raise InputError(f"the entry for {key} is damaged: {error}", name) from error
                    yield key, array
