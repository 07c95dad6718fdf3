"""Time text normalisation against gruut (which takes minutes), and list suspect spelling repairs.

python tools/benchmarks/text.py en.txt --gruut-python venv/bin/python --word-list words --judge more-words
"""

import argparse
import tempfile
from itertools import islice
from pathlib import Path

from measuring import KALDIWRAP, measure

GRUUT = """
import sys, gruut
for line in open(sys.argv[1], encoding="utf-8"):
    if line.strip():
        for sentence in gruut.sentences(line, lang=sys.argv[2], pos=False, phonemes=False):
            print(" ".join(word.text.lower() for word in sentence if word.is_spoken))
"""
SAMPLE_LINES = 2000


def time_command(name: str, command: list, text: Path, output: Path) -> None:
    cost = measure(command, output=output)
    with text.open(encoding="utf-8") as lines:
        words = sum(len(line.split()) for line in lines)
    print(f"{name}\t{words:,} words\t{cost.wall:.2f} s\t{cost.largest_megabytes:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", type=Path, help="raw text, as tools/eltec.py writes it")
    parser.add_argument("--language", default="en")
    parser.add_argument("--gruut-python", type=Path, help="a Python that has gruut")
    parser.add_argument("--word-list", type=Path, help="the list to repair against")
    parser.add_argument("--judge", type=Path, help="a much larger list, which says what is a real word")
    options = parser.parse_args()
    condition = [*KALDIWRAP, "-q", "text", "condition", "-l", options.language]
    with tempfile.TemporaryDirectory() as directory:
        plain, other, sample = (Path(directory, name) for name in ("plain", "other", "sample"))
        time_command("kaldiwrap", [*condition, options.text], options.text, plain)
        if options.gruut_python:
            with options.text.open(encoding="utf-8") as lines:
                sample.write_text("".join(islice(lines, SAMPLE_LINES)), encoding="utf-8")
            time_command("kaldiwrap, sample", [*condition, sample], sample, other)
            time_command("gruut, sample", [options.gruut_python, "-c", GRUUT, sample, options.language], sample, other)
        if options.word_list:
            command = [*condition, options.text, "--word-list", options.word_list]
            time_command("kaldiwrap, with repair", command, options.text, other)
            report_repairs(plain, other, options.judge)


def report_repairs(plain: Path, repaired: Path, judge: Path | None) -> None:
    with plain.open(encoding="utf-8") as before, repaired.open(encoding="utf-8") as after:
        lines = [pair for pair in zip(before, after, strict=True) if pair[0] != pair[1]]
    pairs = {pair for old, new in lines for pair in zip(old.split(), new.split(), strict=True)}
    changes = {old: new for old, new in sorted(pairs) if old != new}
    real = set(judge.read_text(encoding="utf-8").lower().split()) if judge else set()
    suspect = [f"{old}>{new}" for old, new in changes.items() if old in real and new.isascii()]
    accents = sum(not new.isascii() for new in changes.values())
    print(f"{len(changes)} spellings repaired, {accents} by accents; of the rest the judge has {len(suspect)}:")
    print(*suspect)


if __name__ == "__main__":
    main()
