"""Language models against OpenGrm NGram (conda-forge's `ngram`). Texts hold one normalised sentence per line."""

import os
import tempfile
import time
from itertools import product
from pathlib import Path

import click
import numpy as np
from measuring import KALDIWRAP, Cost, measure

from kaldiwrap import lm
from kaldiwrap.formats.text import read_blocks, read_lines
from kaldiwrap.lm.symbols import EOS, encode_text

FILE = click.Path(exists=True, resolve_path=True, path_type=Path)
TRAIN = [*KALDIWRAP, "lm", "train"]
OPENGRM_METHODS = {
    "kneser-ney": ["--method=kneser_ney", "--bins=3"],
    "witten-bell": ["--method=witten_bell"],
    "good-turing": ["--method=katz"],
}


def measure_sequence(directory, *commands):
    return Cost.sum_sequential([measure(command, directory) for command in commands])


def build_count_commands(tools, text):
    return [
        [tools / "ngramsymbols", text, "symbols"],
        [tools / "farcompilestrings", "--fst_type=compact", "--symbols=symbols", "--keep_symbols", text, "far"],
        [tools / "ngramcount", "--order=3", "far", "counts"],
    ]


def build_arpa_commands(tools, smoothing):
    return [
        [tools / "ngrammake", *OPENGRM_METHODS[smoothing], "counts", "model"],
        [tools / "ngramprint", "--ARPA", "model", "peer.arpa"],
    ]


def read_sentences(path):
    return [line.split() for _, line in read_lines(path)]


def print_row(*cells):
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|")


@click.group(help=__doc__)
@click.pass_context
def main(context):
    context.obj = Path(context.with_resource(tempfile.TemporaryDirectory()))


@main.command()
@click.argument("text", type=FILE)
@click.argument("opengrm_bin", type=FILE)
@click.option("--smoothing", type=click.Choice(OPENGRM_METHODS), default="kneser-ney")
@click.pass_obj
def speed(work, text, opengrm_bin, smoothing):
    """Text to an ARPA trigram, as whole commands."""
    print_row("kaldiwrap", measure_sequence(work, [*TRAIN, text, "--smoothing", smoothing, "-o", "ours.arpa"]))
    print_row(
        "OpenGrm",
        measure_sequence(work, *build_count_commands(opengrm_bin, text), *build_arpa_commands(opengrm_bin, smoothing)),
    )


@main.command()
@click.argument("text", type=FILE)
@click.option("--words", default=100_000_000)
@click.pass_obj
def scale(work, text, words):
    """A trigram from copies of the text, each with its vocabulary shuffled so that its n-grams are new."""
    symbols, stream = encode_text(read_blocks(text))
    spellings = np.array(["", "\n", *(f"{word} " for word in symbols[EOS + 1 :])], dtype=object)
    generator, num_written = np.random.default_rng(0), 0
    with (work / "text").open("w", encoding="utf-8") as file:
        while num_written < words:
            file.write("".join(spellings[stream].tolist()))
            num_written += np.count_nonzero(stream != EOS)
            generator.shuffle(spellings[EOS + 1 :])
    print_row(f"{num_written:,} words", measure_sequence(work, [*TRAIN, "text", "-o", os.devnull]))


@main.command()
@click.argument("train", type=FILE)
@click.argument("test", type=FILE)
@click.argument("opengrm_bin", type=FILE)
@click.pass_obj
def smoothing(work, train, test, opengrm_bin):
    """Each method's perplexity and OpenGrm's; then both, entropy-pruned to a tenth of the size."""
    held_out = read_sentences(test)
    measure_sequence(work, *build_count_commands(opengrm_bin, train))
    for method in OPENGRM_METHODS:
        our_model = lm.estimate_from_text(read_blocks(train), 3, method)
        target = f"--target_number_of_ngrams={our_model.num_ngrams // 10}"
        measure_sequence(
            work,
            *build_arpa_commands(opengrm_bin, method),
            [opengrm_bin / "ngramshrink", "--method=relative_entropy", target, "model", "pruned"],
            [opengrm_bin / "ngramprint", "--ARPA", "pruned", "pruned.arpa"],
        )
        unpruned, pruned = lm.read_arpa(work / "peer.arpa"), lm.read_arpa(work / "pruned.arpa")
        models = our_model, unpruned, lm.prune(our_model, size=pruned.num_ngrams), pruned
        print_row(method, *(lm.perplexity(model, held_out).per_word for model in models))


@main.command()
def grammars():
    """Seconds to build the graph of 10,000 two-word names."""
    names = generate_names()
    text = f"public <call> = [please] call <name>; <name> = {' | '.join(map(' '.join, names))};"
    builders = {"list": lambda: lm.phrase_graph(names), "JSGF": lambda: lm.grammar_graph(lm.parse_jsgf(text))}
    for name, build in builders.items():
        started = time.perf_counter()
        print_row(name, build(), time.perf_counter() - started)


def generate_names():
    return [(f"first{first}", f"last{first}{last}") for first, last in product(range(1000), range(10))]


if __name__ == "__main__":
    main()
