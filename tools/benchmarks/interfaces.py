"""The cost of each feature through each interface, from a cold start, on a small input and a large one.

    python tools/benchmarks/interfaces.py MODEL egs/telephony/data SCRATCH

The data is what egs/telephony/prepare.py writes, and MODEL is trained on it. To use a model, the small input
is one prompt of about 2 s and the large one the test set. To make one, they are about 250 training prompts
and all of them. Lists have 10 entries, or all the words.
"""

import argparse
import random
import shlex
import sys
from pathlib import Path

from measuring import KALDIWRAP, Cost, measure, measure_median
from stock import reset_directory

from kaldiwrap.corpus import read_corpus, write_table
from kaldiwrap.scoring.tables import format_markdown_table

HELP = "Command: `--help`"
TRANSCRIBE = "Command: `transcribe`"
RERUN = "Recipe: `run`, unchanged"
# Later lines use what earlier ones write.
COMMANDS = {
    "`check`": "check train.tsv",
    "`train`": "train train.tsv --words words.txt -o trained",
    "`train --preset gmm`": "train train.tsv --words words.txt --preset gmm -o gmm",
    "`transcribe`": "transcribe {model} test.tsv",
    "`transcribe --n-best`": "transcribe {model} test.tsv --n-best 10 --format json",
    "`transcribe --mllr`": "transcribe gmm test.tsv --mllr",
    "`transcribe --phrases`": "transcribe {model} test.tsv --phrases phrases.txt",
    "`transcribe --grammar`": "transcribe {model} test.tsv --grammar words.gram",
    "`align`": "align {model} test.tsv --format textgrid -o grids",
    "`evaluate --report`": "evaluate {model} test.tsv --report report.html",
    "`adapt`": "adapt {model} test.tsv -o adapted",
    "`compare`": "compare {model} adapted test.tsv",
    "`extend`": "extend {model} --words names.txt -o extended",
    "`pronounce`": "pronounce words.txt",
    "`identify`": "identify names.txt",
    "`simulate`": "simulate train.tsv --reverberation 0.4 --noise-kind pink --snr 15 --codec ulaw -o noisy",
    "`compensate`": "compensate gmm train.tsv noisy/corpus.tsv -o compensated",
    "`am quality`": "am quality {model} test.tsv",
    "`am screen`": "am screen {model} train.tsv",
    "`am resize`": "am resize gmm train.tsv --per-state 4 -o resized",
    "`am tie`": "am tie gmm train.tsv -o tied",
    "`vq train`": "vq train gmm train.tsv -o codebook",
    "`vq encode`": "vq encode codebook test.tsv -o stream",
    "`vq transcribe`": "vq transcribe gmm codebook stream",
}
PREAMBLE = """
import sys, pathlib, soundfile, kaldiwrap, kaldiwrap.corpus
model, prompts = sys.argv[1], kaldiwrap.corpus.read_corpus([pathlib.Path("test.tsv")]).utterances
"""
OPEN = "recognizer = kaldiwrap.Recognizer(model)\n"
STREAM = """
stream = recognizer.stream(8000)
for prompt in prompts:
    for chunk in soundfile.blocks(prompt.audio.path, 800):
        stream.accept(chunk)
stream.finish()
"""
CALLS = {
    "`train`": 'kaldiwrap.train("train.tsv", "api-trained", words="words.txt")',
    "`transcribe`, file by file": OPEN + "for prompt in prompts: recognizer.transcribe(prompt.audio.path)",
    "`transcribe_corpus`": OPEN + 'list(recognizer.transcribe_corpus("test.tsv"))',
    "`align`, file by file": OPEN + "for prompt in prompts: recognizer.align(prompt.audio.path, prompt.text)",
    "`stream`, 100 ms at a time": OPEN + STREAM,
    "`adapt`": 'kaldiwrap.adapt(model, "test.tsv", "api-adapted")',
    "`extend`": 'kaldiwrap.extend(model, "api-extended", words="names.txt")',
}
RECIPE = '[train]\ncorpora = "train.tsv"\nwords = "words.txt"\n[tests.prompts]\ncorpora = "test.tsv"\n'


def select_short_prompt(prompts):
    return min(prompts, key=lambda prompt: abs(prompt.seconds - 2))


def write_inputs(data, directory, is_small):
    train, test = (read_corpus([data / f"{part}.tsv"]).utterances for part in ("train", "test"))
    entries = (data / "words.txt").read_text(encoding="utf-8").splitlines()
    (directory / "words.txt").write_text("\n".join(entries), encoding="utf-8")
    if is_small:
        train, test, entries = train[:: max(1, len(train) // 250)], [select_short_prompt(test)], entries[:10]
    write_table(train, directory / "train.tsv")
    write_table(test, directory / "test.tsv")
    words = [entry.partition("\t")[0] for entry in entries]
    nonce = random.getrandbits(32)  # Forces a graph cache miss.
    texts = {
        "phrases.txt": "\n".join([*entries, f"call {nonce}\ten"]),
        "words.gram": f"public <words> = ({' | '.join(words)})+;  // {nonce}",
        "names.txt": "\n".join(map(" ".join, zip(words, reversed(words), strict=True))),
        "recipe.toml": RECIPE,
    }
    for name, text in texts.items():
        (directory / name).write_text(text, encoding="utf-8")


def build_commands(model):
    lines = {name: shlex.split(line.format(model=shlex.quote(str(model)))) for name, line in COMMANDS.items()}
    return {
        HELP: [*KALDIWRAP, "--help"],
        **{f"Command: {name}": [*KALDIWRAP, *words] for name, words in lines.items()},
        **{f"API: {name}": [sys.executable, "-c", PREAMBLE + code, model] for name, code in CALLS.items()},
        "Recipe: `run`": [*KALDIWRAP, "run", "recipe.toml"],
        RERUN: [*KALDIWRAP, "run", "recipe.toml"],
    }


def time_interfaces(model, data, scratch):
    """Measure each row's cost on the small and the large input. The shortest commands get a median."""
    rows = {}
    for size in ("small", "large"):
        write_inputs(data, directory := reset_directory(scratch / size), size == "small")
        for name, command in build_commands(model).items():
            is_short = name in (HELP, RERUN) or (name, size) == (TRANSCRIBE, "small")
            rows.setdefault(name, []).append((measure_median if is_short else measure)(command, directory))
    return rows


def format_table(rows):
    return format_markdown_table(
        ["Interface", "Feature", "Small input", "Large input"],
        ([*name.split(": "), *(Cost(*cost) for cost in costs)] for name, costs in rows.items()),
        num_label_columns=2,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("model", "data", "scratch"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    print(format_table(time_interfaces(**vars(parser.parse_args()))))
