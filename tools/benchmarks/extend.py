"""Time `kaldiwrap extend` with a list of names, and test that its entries are then recognised.

The names have no recordings, so the list also holds the corpus's short utterances that have an OOV
word. The rest are pairs of random words in five languages. No entry states its language.
"""

import argparse
import gzip
import random
import tempfile
from pathlib import Path

from measuring import KALDIWRAP, measure

from kaldiwrap.corpus import read_corpus, spoken_words, write_table
from kaldiwrap.lexicon import Lexicon
from kaldiwrap.recognizer.evaluate import evaluate_model
from kaldiwrap.recognizer.transcriber import Transcriber

LANGUAGES = ("en", "es", "fr", "it", "de")
MAX_ENTRY_WORDS = 4


def generate_names(wikipron, count):
    generator, words = random.Random(0), []
    for language in LANGUAGES:
        with gzip.open(wikipron / f"{language}.tsv.gz", "rt", encoding="utf-8") as file:
            spellings = {line.partition("\t")[0] for line in file}
        words.append(sorted(spelling for spelling in spellings if spelling.isalpha() and 4 <= len(spelling) <= 9))
    return [" ".join(generator.sample(generator.choice(words), 2)).title() for _ in range(count)]


def score_model(model, transcribed, table):
    write_table([item.utterance for item in transcribed], table)
    with Transcriber(model) as transcriber:
        return evaluate_model(transcriber, [table])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "corpus", "wikipron"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--entries", type=int, default=1000)
    options = parser.parse_args()
    vocabulary = Lexicon.load(options.model / "lexicon.tsv").entries
    transcribed, _ = spoken_words(read_corpus([options.corpus]))
    in_vocabulary = [item for item in transcribed if all(word in vocabulary for word in item.words)]
    with_oov = [item for item in transcribed if item not in in_vocabulary and len(item.words) <= MAX_ENTRY_WORDS]
    entries = sorted({" ".join(word.spelling for word in item.words) for item in with_oov})
    entries += generate_names(options.wikipron, options.entries - len(entries))
    with tempfile.TemporaryDirectory() as directory:
        names, extended, table = (Path(directory) / name for name in ("names.txt", "model", "test.tsv"))
        names.write_text("\n".join(entries), encoding="utf-8")
        cost = measure([*KALDIWRAP, "extend", options.model, "--words", names, "-o", extended])
        print(f"{len(entries)} entries: {cost}", flush=True)
        results = score_model(extended, with_oov, table).utterances
        for label, group in (
            ("all", results),
            ("several words", [result for result in results if result.errors.words > 1]),
        ):
            print(f"Entries right, {label}: {sum(not result.errors.total for result in group)} of {len(group)}")
        for label, model in (("before", options.model), ("after", extended)):
            overall = score_model(model, in_vocabulary, table).overall
            print(f"WER on {overall.words} in-vocabulary words, {label}: {overall.wer:.1f}%")


if __name__ == "__main__":
    main()
