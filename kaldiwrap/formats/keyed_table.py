"""Kaldi's keyed text tables (`text`, `utt2spk`, `wav.scp`, `segments`): each line is a key and its value."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, compress, islice, repeat
from operator import itemgetter
from pathlib import Path

from kaldiwrap.errors import InputError
from kaldiwrap.formats.text import read_blocks, read_lines

KeyedTable = Mapping[str, str]
_ConflictHandler = Callable[[InputError], None]

_LINES_PER_WRITE = 2000
_CHUNK_CHARACTERS = 1 << 15  # Fits in the CPU cache.


class LazyTable(Mapping[str, str]):
    """A table stored as unparsed text, which is several times faster and smaller than a dict.

    Line i of `chunks` is `keys[i]`, a space and its value.
    """

    def __init__(self, keys: Sequence[str], chunks: Sequence[str]) -> None:
        self._keys, self._chunks = keys, chunks

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __getitem__(self, key: str) -> str:
        return self._parsed[key]

    @cached_property
    def _parsed(self) -> dict[str, str]:
        return dict(self.items())

    def values(self) -> Iterator[str]:  # type: ignore[override]
        return map(str.strip, map(str.removeprefix, _split_lines(self._chunks), self._keys, strict=False))

    def items(self) -> Iterator[tuple[str, str]]:  # type: ignore[override]
        return zip(self._keys, self.values(), strict=True)

    def filter_keys(self, keys: Container[str]) -> LazyTable:
        mask = list(map(keys.__contains__, self._keys))
        selectors = iter(mask)
        chunks = ("\n".join(compress(chunk.split("\n"), selectors)) for chunk in self._chunks)
        return LazyTable(list(compress(self._keys, mask)), list(filter(None, chunks)))


class ExpectedKeys:
    """The sorted keys that the tables of a valid data directory have in common."""

    def __init__(self, keys: Iterable[str]) -> None:
        self._keys = sorted(keys)
        self._prefixes = [f"{key} " for key in self._keys]

    def match_table(self, chunks: Sequence[str]) -> LazyTable | None:
        """Wrap `chunks` without parsing them, if their lines have exactly these keys in order."""
        line_count = sum(chunk.count("\n") + 1 for chunk in chunks)
        prefix_matches = map(str.startswith, _split_lines(chunks), self._prefixes, strict=False)
        if line_count == len(self._keys) and all(prefix_matches):
            return LazyTable(self._keys, chunks)
        return None


def read_keyed_table(
    path: Path, on_conflict: _ConflictHandler | None = None, expected_keys: ExpectedKeys | None = None
) -> KeyedTable:
    """Read a table. A key with two values raises, unless `on_conflict` takes the error: then the first wins."""
    chunks = list(read_line_chunks(path))
    if expected_keys and (lazy_table := expected_keys.match_table(chunks)):
        return lazy_table
    keys, values = parse_columns(chunks)
    table = dict(zip(keys, values, strict=True))
    return table if len(table) == len(keys) else _resolve_duplicates(path, chunks, keys, values, on_conflict)


def read_numbered_table(path: Path) -> dict[str, tuple[str, int]]:
    """Map each key to its value and its first line number, in file order and with the text in NFC."""
    chunks = list(read_line_chunks(path, normalize=True))
    keys, values = parse_columns(chunks)
    rows = list(zip(values, list_line_numbers(chunks), strict=True))
    table = dict(zip(keys, rows, strict=True))
    if len(table) < len(keys):
        _resolve_duplicates(path, chunks, keys, values, None)
        table.update(zip(reversed(keys), reversed(rows), strict=True))
    return table


def write_keyed_table(path: Path, table: KeyedTable) -> None:
    """Write `table` in the order of `LC_ALL=C sort`; UTF-8 preserves code point order."""
    keys = list(table)
    rows = iter(table.items() if keys == sorted(keys) else sorted(table.items()))
    with path.open("w", encoding="utf-8", errors="surrogateescape") as file:
        while block := "\n".join(map(" ".join, islice(rows, _LINES_PER_WRITE))):
            print(block, file=file)


def read_line_chunks(path: Path, normalize: bool = False) -> Iterator[str]:
    """Yield chunks of complete lines. NFC (`normalize`) is off by default, because Kaldi compares bytes."""
    for block in read_blocks(path, normalize):
        start = 0
        while 0 <= (end := block.find("\n", start + _CHUNK_CHARACTERS)) < len(block) - 1:
            yield block[start:end]
            start = end + 1
        yield block[start:].removesuffix("\n")


def parse_columns(chunks: Iterable[str]) -> tuple[list[str], list[str]]:
    """Return the keys and the values of the non-blank lines."""
    keys: list[str] = []
    values: list[str] = []
    for chunk in chunks:
        rows = list(map(str.split, filter(None, map(str.rstrip, chunk.split("\n"))), repeat(None), repeat(1)))
        keys += map(itemgetter(0), rows)
        has_all_values = sum(map(len, rows)) == 2 * len(rows)
        values += map(itemgetter(1), rows) if has_all_values else ("".join(row[1:]) for row in rows)
    return keys, values


def list_line_numbers(chunks: Iterable[str]) -> list[int]:
    """Return the line number of each row of `parse_columns(chunks)`."""
    return [number for number, line in enumerate(_split_lines(chunks), 1) if line.strip()]


def find_key_line(path: Path, key: str) -> int | None:
    lines = read_lines(path, normalize=False)
    return next((number for number, line in lines if line.split(None, 1)[0] == key), None)


def _resolve_duplicates(
    path: Path, chunks: list[str], keys: list[str], values: list[str], on_conflict: _ConflictHandler | None
) -> dict[str, str]:
    table = dict(zip(reversed(keys), reversed(values), strict=True))
    if conflicts := [index for index, key in enumerate(keys) if table[key] != values[index]]:
        key, lines = keys[conflicts[0]], list_line_numbers(chunks)
        suffix = f", as are {len(conflicts) - 1:,} more" if conflicts[1:] else ""
        message = f"'{key}' is on line {lines[keys.index(key)]} with another value{suffix}"
        if not on_conflict:
            raise InputError(f"{message}; keep one of them", path, lines[conflicts[0]])
        on_conflict(InputError(message, path, lines[conflicts[0]]))
    return table


def _split_lines(chunks: Iterable[str]) -> Iterator[str]:
    return chain.from_iterable(map(str.split, chunks, repeat("\n")))
