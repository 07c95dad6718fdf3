"""Small text files, such as symbol tables, parsed as Kaldi's binaries do: only ASCII whitespace splits fields.

Tables that users edit, in any encoding, go through `keyed_table`.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from kaldiwrap.errors import InputError


def write_rows(path: Path, rows: Iterable[Sequence[object]]) -> None:
    path.write_text("".join(f"{' '.join(map(str, row))}\n" for row in rows), encoding="utf-8")


def read_rows(path: Path) -> list[list[str]]:
    return [[field.decode(errors="replace") for field in line.split()] for line in path.read_bytes().splitlines()]


def read_pairs(path: Path) -> dict[str, str]:
    rows = read_rows(path)
    for number, row in enumerate(rows, 1):
        if len(row) != 2:
            raise InputError(f"expected two fields but found {len(row)}", path, number)
    return {row[0]: row[1] for row in rows}


def read_symbols(path: Path) -> dict[str, int]:
    try:
        return {symbol: int(number) for symbol, number in read_pairs(path).items()}
    except ValueError as error:
        raise InputError("is not a symbol table: each symbol needs an integer id", path) from error
