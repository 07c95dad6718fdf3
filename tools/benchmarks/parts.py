"""The parts that all.py runs. Each works in the scratch directory, and returns result rows or text."""

import shlex
import shutil
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from string import Formatter
from typing import NamedTuple

import interfaces
import other_speech
import stock
from measuring import KALDIWRAP, measure
from targets import ONE_BY_ONE

from kaldiwrap.corpus import read_corpus, write_table

BENCHMARKS_DIRECTORY = Path(__file__).absolute().parent
EGS_DIRECTORY = BENCHMARKS_DIRECTORY.parents[1] / "egs"
SOURCES = {
    "data": "the directory of public data that KALDIWRAP_TEST_DATA names",
    "librispeech": "LibriSpeech's test-clean",
    "text": "a clone of COST-ELTeC/ELTeC-eng, or its raw text",
    "kaldi": "a clone of Kaldi, for steps/ and utils/",
    "opengrm": "the directory of OpenGrm NGram's programs",
    "faster_whisper": "a Python that has faster-whisper",
    "whisper_model": "openai/whisper-base, converted for it",
    "epitran": "a Python that has epitran",
    "gruut": "a Python that has gruut",
    "lingua": "a Python that has lingua-language-detector, wordfreq and kaldiwrap",
    "mfa": "Montreal Forced Aligner's program",
    "mfa_dictionary": "its dictionary for AN4",
    "mfa_model": "its model of AN4",
}
# A task's recipe, and the arguments of each prepare.py that it needs.
_TASKS = {
    "telephony": ("telephony", ["telephony data"]),
    "an4": ("an4", ["an4 {data}/an4 data"]),
    "read": ("librispeech", ["librispeech {librispeech} {text} data"]),
    "unseen": ("unseen", ["telephony data/prompts", "unseen {data} {librispeech} data"]),
    "strangers": (
        "universal",
        ["telephony data/prompts", "an4 {data}/an4 data/an4", "universal {data} {librispeech} data"],
    ),
}
# Leaves, Gaussians, and how many of the shortest utterances train the monophones.
_KALDI_SIZES = {"telephony": (2000, 10_000), "an4": (1800, 9000), "read": (2500, 15_000, 500)}
_KALDI_SIZES |= dict.fromkeys(other_speech.TASKS, (1000, 4000))
_MODEL = "telephony/default/model"
_WIKIPRON = "{data}/wikipron"
_TRAIN, _TEST, _SHORT = (f"telephony/data/{name}.tsv" for name in ("train", "test", "short"))
# Each part's dependency and command lines. The text after a [ is omitted if its peer is not given.
_SCRIPTS = {
    "server-small": ("telephony", f"live.py {_MODEL} {_SHORT} --calls 1"),
    "server-large": ("telephony", f"live.py {_MODEL} {_TEST} --calls 40"),
    "long-recording": ("telephony", f"long_recordings.py {_MODEL} {_TEST} work --minutes {{minutes}}"),
    "long-alignment": ("telephony", f"align.py long {_MODEL} {_TRAIN} {_TEST} --work work"),
    "adaptation": ("telephony", f"adaptation.py {_MODEL} {{data}}/digits/digits.tsv"),
    "whisper": ("telephony", f"whisper_peer.py {_MODEL} {_TEST} {{faster_whisper}} {{whisper_model}}"),
    "alignment": (
        "an4",
        "align.py speed an4/default/model an4/data/train.tsv --work work [--mfa {mfa} {mfa_dictionary} {mfa_model}",
    ),
    "extend": (
        "telephony",
        f"kaldiwrap train {_TRAIN} -o unlisted --work {_MODEL}.work",
        f"extend.py unlisted {_TEST} {_WIKIPRON}",
    ),
    "phrases": ("telephony", f"grammars.py {_MODEL} {_SHORT} {_WIKIPRON}"),
    "state-ranks": ("telephony-gmm", "state_ranks.py telephony/gmm/model.work"),
    "front-end": ("telephony-data", f"front_end.py {_TEST}"),
    "stage-commands": (
        "read-stock",
        "kaldiwrap lm prune read/stock/lm.arpa --size 1000000 -o lm.arpa.gz",
        "stage_commands.py {kaldi} lm.arpa.gz read/stock/test read/stock/sat/graph read/stock/sat/decode-10"
        " --utterances {utterances}",
    ),
    "text": ("read-data", "text.py read/data/text.txt [--gruut-python {gruut}"),
    "lm": (
        "read-data",
        "kaldiwrap text condition -l en read/data/text.txt -o sentences.txt",
        "lm.py speed sentences.txt {opengrm}",
    ),
    "grammars": (None, "lm.py grammars"),
    "pronunciation": (None, f"pronunciation.py speed {_WIKIPRON} {{epitran}} es fi fr en"),
    "g2p": (None, f"g2p.py speed {{data}}/sigmorphon2021 {_WIKIPRON} {{epitran}}"),
    "text-language": (None, f"{{lingua}} text_language.py {_WIKIPRON}"),
    "readers": (None, "readers.py work"),
    "scale": ("read-data", "scale.py read/data/train.tsv work --cmd {kaldi}/egs/wsj/s5/utils/run.pl"),
}


class Part(NamedTuple):
    """A benchmark. `run` takes the command-line options; `after` and `also_after` name its dependencies."""

    run: Callable
    after: str | None = None
    required_sources: tuple[str, ...] = ()
    optional_sources: tuple[str, ...] = ()
    also_after: str | None = None


def _find_sources(lines):
    names = (name for line in lines for _, name, _, _ in Formatter().parse(line))
    return tuple(dict.fromkeys(name for name in names if name in SOURCES))


def _get_sizes(options):
    return {"minutes": 60 / options.every, "utterances": 200_000 // options.every}


def _expand_arguments(line, options):
    required, _, optional = line.partition("[")
    line = required + optional * all(getattr(options, name) for name in _find_sources([optional]))
    return [word.format(**vars(options), **_get_sizes(options)) for word in shlex.split(line)]


def _prepare_task(task, options):
    (recipe, lines), directory = _TASKS[task], stock.reset_directory(options.scratch / task)
    shutil.copy(EGS_DIRECTORY / recipe / "recipe.toml", directory)
    for name, *arguments in (_expand_arguments(line, options) for line in lines):
        measure([sys.executable, EGS_DIRECTORY / name / "prepare.py", *arguments], directory)
    if task == "telephony":
        prompts = read_corpus([options.scratch / _TEST]).utterances
        write_table([interfaces.select_short_prompt(prompts)], options.scratch / _SHORT)
    for path in [*directory.rglob("*.tsv"), *directory.rglob("text.txt")] if options.every > 1 else ():
        header, *lines = filter(bytes.strip, path.read_bytes().splitlines(keepends=True))
        path.write_bytes(b"".join([header, *lines[:: options.every]]))
    return {}


def _prepare_other(task, options):
    directory = stock.reset_directory(options.scratch / task)
    measure([sys.executable, BENCHMARKS_DIRECTORY / "other_speech.py", options.data, task, directory])
    return {}


def _run_preset(task, preset, options):
    recipe, directory = options.scratch / task / "recipe.toml", options.scratch / task / preset
    name = stock.ROW_OF_PRESET[preset]
    rows = {name: stock.train_and_test(recipe, directory, preset)}
    if task == "strangers":
        _, test = stock.load_first_system(recipe)
        rows[ONE_BY_ONE.format(name)] = stock.evaluate_wer(directory / "model", test, "--one-by-one")
    return {"task": task, "rows": rows}


def _train_kaldi(task, options):
    directory, sizes = options.scratch / task, (size // options.every for size in _KALDI_SIZES[task])
    paths = directory / "recipe.toml", directory / "default/model", directory / "stock"
    return {
        "task": task,
        "rows": {stock.KALDI_TRAINING: {"train": stock.train_kaldi_recipe(options.kaldi, *paths, *sizes)}},
    }


def _decode_kaldi(task, options):
    directory = options.scratch / task
    return {
        "task": task,
        "rows": stock.compare_decoding(directory / "recipe.toml", directory / "gmm/model", directory / "stock"),
    }


def _time_interfaces(options):
    paths = (options.scratch / name for name in (_MODEL, "telephony/data", "interfaces"))
    return {"task": "interfaces", "rows": interfaces.time_interfaces(*paths)}


def _build_command(words):
    if words[0] == "kaldiwrap":
        return [*KALDIWRAP, *words[1:]]
    python, script, *arguments = [sys.executable, *words] if words[0].endswith(".py") else words
    return [python, BENCHMARKS_DIRECTORY / script, *arguments]


def _run_script(lines, options):
    stock.reset_directory(options.scratch / "work")
    for line in lines:
        cost = measure(
            _build_command(_expand_arguments(line, options)), options.scratch, output=options.scratch / "printed"
        )
    output = (options.scratch / "printed").read_text(encoding="utf-8").rstrip()
    command_line = lines[-1].replace("[", "").format_map({name: name.upper() for name in SOURCES} | _get_sizes(options))
    return {"text": f"```console\n$ {command_line}\n{output}\n```\n\nThe whole script: {cost}."}


def _generate_parts():
    for task in [*_TASKS, *other_speech.TASKS]:
        if task in _TASKS:
            yield f"{task}-data", Part(partial(_prepare_task, task), required_sources=_find_sources(_TASKS[task][1]))
        else:
            yield f"{task}-data", Part(partial(_prepare_other, task), required_sources=("data",))
        yield task, Part(partial(_run_preset, task, "default"), f"{task}-data")
        for preset in ("accurate", "gmm"):
            yield f"{task}-{preset}", Part(partial(_run_preset, task, preset), f"{task}-data")
        if task in _KALDI_SIZES:
            yield f"{task}-stock-training", Part(partial(_train_kaldi, task), task, ("kaldi",))
            yield (
                f"{task}-stock",
                Part(partial(_decode_kaldi, task), f"{task}-stock-training", also_after=f"{task}-gmm"),
            )
    yield "interfaces", Part(_time_interfaces, "telephony")
    for name, (after, *lines) in _SCRIPTS.items():
        required, _, optional = zip(*(line.partition("[") for line in lines), strict=True)
        yield name, Part(partial(_run_script, lines), after, _find_sources(required), _find_sources(optional))


PARTS = dict(_generate_parts())
