"""CPU time and peak memory of each reader, on synthetic files of a typical size and of ten times that.

python tools/benchmarks/readers.py SCRATCH_DIRECTORY
"""

import argparse
import itertools
import multiprocessing
import os
import random
import resource
import time
from pathlib import Path

import numpy as np
import soundfile

from kaldiwrap import lm
from kaldiwrap.corpus import read_corpus
from kaldiwrap.formats.textgrid import read_tiers
from kaldiwrap.lexicon import Pronouncer
from kaldiwrap.lexicon.phonology.ipa import PhoneSet
from kaldiwrap.lexicon.rules import read_rules
from kaldiwrap.text.condition import condition
from kaldiwrap.text.normalize import normalize


def generate_words(count):
    syllables = [first + second for first in "bdfklmnpst" for second in "aeiou"]
    return map("".join, itertools.islice(itertools.product(syllables, repeat=4), count))


def generate_sentences(count):
    rng, vocabulary = random.Random(0), [*generate_words(20_000), *map(str, range(400))]
    return (" ".join(rng.choices(vocabulary, k=10)).capitalize() + "." for _ in range(count // 10))


def write_lines(path, rows):
    path.write_text("".join(f"{row}\n" for row in rows), encoding="utf-8")


def write_csv(path, count):
    soundfile.write(path.with_name("a.wav"), np.zeros(80_000), 8000)
    rows = (f'a.wav,"{word}, yes",{n / count:.6f},2' for n, word in enumerate(generate_words(count)))
    write_lines(path, ["audio,text,start,end", *rows])


def write_kaldi_directory(path, count):
    path.mkdir()
    soundfile.write(path / "a.wav", np.zeros(80_000), 8000)
    write_lines(path / "wav.scp", ["r a.wav"])
    for name, value in {"segments": "r 0 2", "text": "yes", "utt2spk": "ann"}.items():
        write_lines(path / name, (f"{word} {value}" for word in generate_words(count)))


def write_audio_directory(path, count):
    path.mkdir()
    soundfile.write(path.with_name("a.wav"), np.zeros(8000), 8000)
    for word in generate_words(count):
        os.link(path.with_name("a.wav"), path / f"{word}.wav")
        write_lines(path / f"{word}.txt", [word])


def write_textgrid(path, count):
    head = f'File type = "ooTextFile"\n"TextGrid" 0 {count} <exists> 1 "IntervalTier" "Ann" 0 {count} {count}'
    write_lines(path, [head, *(f'{n} {n + 1} "{word}"' for n, word in enumerate(generate_words(count)))])


def write_trigram(path, count):
    lm.write_arpa(lm.estimate_from_text(["\n".join(generate_sentences(count))]), path)


def make_word_writer(template):
    return lambda path, count: write_lines(
        path, (template.format(word, " ".join(word)) for word in generate_words(count))
    )


CASES = {
    "Corpus table, rows": (10_000, write_csv, lambda path: read_corpus([path])),
    "Kaldi directory, segments": (10_000, write_kaldi_directory, lambda path: read_corpus([path])),
    "Directory, recordings": (2000, write_audio_directory, lambda path: read_corpus([path])),
    "TextGrid, intervals": (10_000, write_textgrid, read_tiers),
    "Transcript on one line, words": (
        20_000,
        lambda path, count: write_lines(path, [" ".join(generate_sentences(count))]),
        lambda path: normalize(path.read_text(), "en"),
    ),
    "Raw text, words": (
        200_000,
        lambda path, count: write_lines(path, generate_sentences(count)),
        lambda path: sum(map(len, condition([path], "en"))),
    ),
    "Lexicon, entries": (20_000, make_word_writer("{}\t{}"), lambda path: Pronouncer([path])),
    "Rule file, rules": (1000, make_word_writer("{} -> {} / _ #"), lambda path: read_rules(path, PhoneSet())),
    "Phrase list to graph, entries": (
        20_000,
        make_word_writer("call {}\ten\t2"),
        lambda path: lm.phrase_graph(lm.read_phrases(path)),
    ),
    "Grammar to graph, alternatives": (
        10_000,
        lambda path, count: write_lines(path, [f"public <a> = call <b>; <b> = {' | '.join(generate_words(count))};"]),
        lambda path: lm.grammar_graph(lm.read_jsgf(path)),
    ),
    "ARPA trigrams, words of their text": (50_000, write_trigram, lm.read_arpa),
}


def report_cost(read, path):
    def get_usage():
        return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    before = get_usage()
    read(path)
    seconds, megabytes = np.subtract(get_usage(), before)
    print(f" {seconds:.2f} s, {megabytes:.0f} MB |", end="", flush=True)


def run_in_process(function, *arguments):
    """Run `function` in a new process, so that each peak of memory is measured separately."""
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    process.join()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    scratch = parser.parse_args().scratch
    print("| Input | Usual size | At that size | At ten times |\n|---|--:|--:|--:|")
    for index, (name, (size, write, read)) in enumerate(CASES.items()):
        print(f"| {name} | {size:,} |", end="", flush=True)
        for count in (size, 10 * size):
            path = scratch / f"{index}-{count}" / "input"
            path.parent.mkdir(parents=True)
            run_in_process(write, path, count)
            run_in_process(report_cost, read, path)
        print()


if __name__ == "__main__":
    main()
