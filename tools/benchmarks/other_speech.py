"""Write a task on speech that the defaults were not tuned on: a recipe, its two corpora and a word list.

    python tools/benchmarks/other_speech.py DATA_DIR british|swedish|digits|commonvoice OUT_DIR

A quarter of each is the test: of the digits, one of the four speakers; of Common Voice, whole speakers too.
"""

import argparse
import zlib
from pathlib import Path

from common.asterisk import compute_name_checksum, read_prompts
from common.scripting import report_errors, write_corpus, write_words
from interfaces import RECIPE

from kaldiwrap.corpus import read_corpus, spoken_words

TASKS = {"british": "British prompts", "swedish": "Swedish prompts", "digits": "Digits", "commonvoice": "Common Voice"}


def read_task(data, task):
    """Return the corpus, and a predicate for its held-out utterances."""
    if task == "digits":
        return read_corpus([data / "digits/digits.tsv"]), lambda utterance: utterance.speaker == "george"
    if task == "commonvoice":
        corpus = read_corpus(sorted(data.glob("commonvoice/*/validated.tsv")))
        return corpus, lambda utterance: zlib.crc32(utterance.speaker.encode()) % 4 == 0
    directory, language = {"british": ("prompts-en-gb", "en_GB"), "swedish": ("prompts-sv", "sv")}[task]
    return read_prompts(data / directory, language), lambda utterance: compute_name_checksum(utterance) % 4 == 0


def prepare_task(data, task, out_dir):
    corpus, is_test = read_task(data, task)
    speech, _ = spoken_words(corpus)
    utterances = [utterance for utterance, _ in speech]
    write_corpus([utterance for utterance in utterances if not is_test(utterance)], out_dir / "train.tsv")
    write_corpus(list(filter(is_test, utterances)), out_dir / "test.tsv")
    write_words(speech, out_dir / "words.txt")
    (out_dir / "recipe.toml").write_text(RECIPE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("task", choices=TASKS)
    parser.add_argument("out_dir", type=Path)
    with report_errors():
        prepare_task(**vars(parser.parse_args()))
