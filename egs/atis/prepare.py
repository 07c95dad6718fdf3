"""Write train.txt and test.txt, with one air-travel query per line."""

import sys
from pathlib import Path

from common.scripting import build_parser, report_errors, write_lines

from kaldiwrap.errors import InputError
from kaldiwrap.formats.text import read_lines

TEXT_PREFIX = "# text = "


def read_queries(atis: Path, split: str) -> list[str]:
    plain, treebank = atis / f"{split}.txt", atis / f"en_atis-ud-{split}.conllu"
    if plain.exists():
        return [line for _, line in read_lines(plain)]
    if not treebank.exists():
        raise InputError(f"has neither {plain.name} nor {treebank.name}", atis)
    return [line.removeprefix(TEXT_PREFIX) for _, line in read_lines(treebank) if line.startswith(TEXT_PREFIX)]


def prepare(atis: Path, output_directory: Path) -> None:
    for split in ("train", "test"):
        lines = read_queries(atis, split)
        write_lines(lines, output_directory / f"{split}.txt")
        print(f"{output_directory / split}.txt: {len(lines):,} queries", file=sys.stderr)


if __name__ == "__main__":
    parser = build_parser(__doc__, atis_dir="UD English-Atis, or a directory with train.txt and test.txt", out_dir=None)
    arguments = parser.parse_args()
    with report_errors():
        prepare(arguments.atis_dir, arguments.out_dir)
