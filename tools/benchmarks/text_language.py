"""Language ID of single words against Lingua: accuracy, calibration and speed.

python tools/benchmarks/text_language.py WIKIPRON [--development]

WIKIPRON is a directory with en.tsv.gz, es.tsv.gz and so on. Install lingua-language-detector and wordfreq first.
"""

import time
import zlib
from pathlib import Path

import click
import numpy as np
import wordfreq
from lingua import IsoCode639_1, LanguageDetectorBuilder

from kaldiwrap.formats.text import read_lines
from kaldiwrap.text.identify import DEFAULT_LANGUAGES, identify_words
from kaldiwrap.text.letter_model import LetterModel

WORDS_PER_LANGUAGE = 10_000


def read_half(path, parity):
    """Read the half of a dictionary's words whose checksum has `parity`, in a fixed but arbitrary order."""
    words = {line.partition("\t")[0] for _, line in read_lines(path)}
    keyed = sorted((zlib.crc32(word.lower().encode()), word) for word in words)
    return [word for key, word in keyed if key % 2 == parity]


def identify_with_kaldiwrap(words, models=None):
    return [ranking[0] if ranking else (None, 0) for ranking in identify_words(words, models=models)]


def identify_with_lingua(words):
    detector = LanguageDetectorBuilder.from_iso_codes_639_1(*map(IsoCode639_1.from_str, DEFAULT_LANGUAGES)).build()
    top_results = [detector.compute_language_confidence_values(word)[0] for word in words]
    return [(first.language.iso_code_639_1.name.lower(), first.value) for first in top_results]


@click.command(help=__doc__)
@click.argument("wikipron", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--development", is_flag=True, help="Use the half on which the settings were chosen.")
def main(wikipron, development):
    lists = {
        code: read_half(wikipron / f"{code}.tsv.gz", development)[:WORDS_PER_LANGUAGE] for code in DEFAULT_LANGUAGES
    }
    words = [word for code in DEFAULT_LANGUAGES for word in lists[code]]
    references = np.array([code for code in DEFAULT_LANGUAGES for _ in lists[code]])
    wordfreq_words = {code: set(wordfreq.iter_wordlist(code, "large")) for code in DEFAULT_LANGUAGES}
    is_new = np.array(
        [word.casefold() not in wordfreq_words[code] for word, code in zip(words, references, strict=True)]
    )

    def print_row(name, predictions, mask=True):
        is_correct = np.array([code for code, _ in predictions]) == references
        rates = [100 * is_correct[(references == code) & mask].mean() for code in DEFAULT_LANGUAGES]
        print(f"| {name} | {' | '.join(f'{rate:.1f}' for rate in [*rates, np.mean(rates)])} |")
        return is_correct

    print(f"{len(words)} words, {is_new.sum()} of them not in wordfreq\n| | {' | '.join(DEFAULT_LANGUAGES)} | Mean |")
    for name, identify in (("kaldiwrap", identify_with_kaldiwrap), ("Lingua", identify_with_lingua)):
        start = time.process_time()
        predictions = identify(words)
        seconds = time.process_time() - start
        is_correct = print_row(name, predictions)
        print_row(f"{name}, words not in wordfreq", predictions, is_new)
        confidences = np.array([probability for _, probability in predictions])
        calibration_error = np.abs(
            np.bincount((confidences * 9.999).astype(int), is_correct - confidences)
        ).sum() / len(words)
        print(f"{name}: {seconds:.1f} CPU seconds with loading; calibration error {calibration_error:.1%}")
    italian_words = read_half(wikipron / "it.tsv.gz", not development)
    for size in (300, 3000, 30_000):
        print_row(
            f"Italian from {size} words",
            identify_with_kaldiwrap(words, {"it": LetterModel.train(italian_words[:size])}),
        )


if __name__ == "__main__":
    main()
