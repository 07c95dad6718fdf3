"""Pronunciation word error rates on held-out WikiPron words, and speed against Epitran.

python tools/benchmarks/pronunciation.py accuracy WIKIPRON [--development] [LANGUAGE...]
python tools/benchmarks/pronunciation.py speed WIKIPRON PYTHON_WITH_EPITRAN [LANGUAGE...]

WIKIPRON is a directory with en.tsv.gz, es.tsv.gz and so on.
"""

import itertools
import tempfile
import zlib
from pathlib import Path

import click
from measuring import KALDIWRAP, measure

from kaldiwrap.lexicon import Pronouncer, g2p
from kaldiwrap.lexicon.pack import LanguagePack
from kaldiwrap.lexicon.pack_validation import find_mismatches, read_references
from kaldiwrap.text.tokens import Word

LANGUAGES = ("es", "fi", "it", "fr", "de", "sv", "en")
EPITRAN_CODES = {"es": "spa-Latn", "fr": "fra-Latn", "de": "deu-Latn", "it": "ita-Latn", "fi": "fin-Latn"}
EPITRAN = """
import sys, epitran
rules = epitran.Epitran(sys.argv[1])
for word in open(sys.argv[2], encoding="utf-8").read().split():
    print(word, rules.transliterate(word), sep="\\t")
"""
LIST_SIZE = 100_000

wikipron_argument = click.argument("wikipron", type=click.Path(exists=True, file_okay=False, path_type=Path))


@click.group(help=__doc__)
def main():
    pass


@main.command()
@wikipron_argument
@click.argument("languages", nargs=-1)
@click.option("--development", is_flag=True, help="Use the four fifths on which the rules were developed.")
def accuracy(wikipron, languages, development):
    print("| Language | Words | Rules | Learner | With look-up |\n|---|--:|--:|--:|--:|")
    for code in languages or LANGUAGES:
        pack = LanguagePack(code)
        references = {
            word: phones
            for word, phones in read_references(wikipron / f"{code}.tsv.gz", pack).items()
            if word.replace("'", "").isalpha() and (zlib.crc32(word.encode()) % 5 != 0) == development
        }
        counts = [
            count_rule_errors(pack, references),
            count_g2p_errors(pack, references),
            count_pronouncer_errors(pack, references),
        ]
        error_rates = ["" if count is None else f"{count / len(references):.1%}" for count in counts]
        print(f"| {pack.name} | {len(references):,} | {' | '.join(error_rates)} |", flush=True)


def count_rule_errors(pack, references):
    if not pack.rules:
        return None
    by_rules = LanguagePack(pack.code)
    by_rules.fallback = "rules"
    return len(find_mismatches(by_rules, references))


def count_g2p_errors(pack, references):
    """Count the errors of a G2P model retrained without the words of `references`."""
    if not (dictionary := pack.packaged_dictionary):
        return None
    model = g2p.train(entry for entry in dictionary.iterate_entries(pack.phone_set) if entry[0] not in references)
    predictions = zip(model.predict(list(references)), references.values(), strict=True)
    return sum(not best or best[0][0] not in expected for best, expected in predictions)


def count_pronouncer_errors(pack, references):
    entries = Pronouncer().build_lexicon(Word(word, pack.code) for word in references).entries
    return len(references) - sum(best[0].phones in references[word.spelling] for word, best in entries.items())


@main.command()
@wikipron_argument
@click.argument("peer_python")
@click.argument("languages", nargs=-1)
def speed(wikipron, peer_python, languages):
    print("| Language | kaldiwrap, s | MB | Epitran, s | MB | Ratio |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        for code in languages or [*EPITRAN_CODES, "en"]:
            path = Path(directory) / f"{code}.txt"
            path.write_text("\n".join(build_word_list(wikipron, code)), encoding="utf-8")
            command = [*KALDIWRAP, "pronounce", "-l", code]
            measure([*command, "unwarmed"])  # The G2P model is trained on first use.
            our_cost, peer = measure([*command, path], statuses=(0, 1)), " | | "  # A few words have unknown letters.
            if code in EPITRAN_CODES:
                peer_cost = measure([peer_python, "-c", EPITRAN, EPITRAN_CODES[code], path])
                peer = (
                    f"{peer_cost.wall:.1f} | {peer_cost.largest_megabytes:.0f} | {peer_cost.wall / our_cost.wall:.1f}"
                )
            print(f"| {code} | {our_cost.wall:.1f} | {our_cost.largest_megabytes:.0f} | {peer} |", flush=True)


def build_word_list(wikipron, code):
    """List distinct words that are in no dictionary, adding suffixes to reach `LIST_SIZE`."""
    pack = LanguagePack(code)
    words = [word for word in read_references(wikipron / f"{code}.tsv.gz", pack) if word.isalpha()]
    candidates = dict.fromkeys(word + ending for ending in ("", "s", "a", "e") for word in words)
    oov_words = (
        word
        for word in candidates
        if not (pack.packaged_dictionary and pack.packaged_dictionary.look_up(word, pack.phone_set))
    )
    return itertools.islice(oov_words, LIST_SIZE)


if __name__ == "__main__":
    main()
