"""Time `transcribe --phrases` with a new list of 10,000 names, and again with its graph in the cache."""

import argparse
import random
import tempfile
from pathlib import Path

from measuring import KALDIWRAP, measure

from kaldiwrap.formats.text import read_lines

LANGUAGES = ("de", "en", "es", "fr", "it")
NUM_FIRST_NAMES = 200  # Per language.
NUM_SURNAMES = 2000  # Per language.


def generate_names(wikipron: Path, with_languages: bool) -> list[str]:
    """Pair dictionary words, every second word a new one: more G2P work than a real list has."""
    lines = []
    for code in LANGUAGES:
        words = sorted({line.partition("\t")[0] for _, line in read_lines(wikipron / f"{code}.tsv.gz")})
        usable = [word for word in words if word.isalpha() and 3 < len(word) < 11 and max(word) < "ÿ"]
        sampled = random.sample(usable, NUM_FIRST_NAMES + NUM_SURNAMES)
        suffix = f"\t{code}" * with_languages
        lines += [
            f"{random.choice(sampled[:NUM_FIRST_NAMES])} {last}".title() + suffix for last in sampled[NUM_FIRST_NAMES:]
        ]
    return lines


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("audio", type=Path, help="one short recording")
    parser.add_argument("wikipron", type=Path, help="a directory with de.tsv.gz, en.tsv.gz and so on")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        for label, with_languages in (("Languages given", True), ("Languages identified", False)):
            path = Path(directory, "names.tsv")
            path.write_text("\n".join(generate_names(options.wikipron, with_languages)), encoding="utf-8")
            command = [*KALDIWRAP, "transcribe", options.model, options.audio, "--phrases", path]
            new, cached = measure(command), measure(command)
            print(f"{label}: new {new}; cached {cached}")
