"""The project's performance targets, each with the value that all.py measured."""

from collections.abc import Callable
from operator import ge, le, lt
from typing import NamedTuple

from interfaces import HELP, RERUN, TRANSCRIBE
from measuring import Cost
from stock import ACCURATE, GMM, KALDI, KALDI_TRAINING, OURS, SAME_BEAM, TUNED

from kaldiwrap.scoring.tables import format_markdown_table

TASKS = {
    "telephony": "Telephony",
    "an4": "AN4",
    "read": "Read speech",
    "strangers": "Strangers",
    "unseen": "Unseen speakers",
}
# For the default preset, and for the accurate one.
MAX_WER = {"unseen": (20, 14), "telephony": (12, 10), "read": (11, 8), "an4": (3, 2.5), "strangers": (3, 2)}
ONE_BY_ONE = "{}, one file at a time"
_COMPARISON_LABELS = {ge: "at least", le: "at most", lt: "under"}


class Target(NamedTuple):
    """`get_value` takes the task's rows by name. With no `compare`, the value is only reported."""

    task: str
    title: str
    get_value: Callable[[dict], float]
    unit: str
    compare: Callable[[float, float], bool] | None = None
    bound: float = 0

    def format_cells(self, rows):
        requirement = f"{_COMPARISON_LABELS[self.compare]} {self.bound:g}{self.unit}" if self.compare else ""
        try:
            value = self.get_value(rows[self.task])
        except KeyError:
            return [TASKS.get(self.task, ""), self.title, requirement, "not measured", ""]
        verdict = ("yes" if self.compare(value, self.bound) else "**no**") if self.compare else ""
        return [TASKS.get(self.task, ""), self.title, requirement, f"{value:.2f}{self.unit}", verdict]


def _make_speedup_getter(phase, baseline_row, kaldiwrap_row):
    return lambda rows: Cost(*rows[baseline_row][phase]).wall / Cost(*rows[kaldiwrap_row][phase]).wall


def _make_wer_getter(name):
    return lambda rows: rows[name]["wer"]


def _generate_kaldi_targets(task):
    def get_wer_difference(rows):
        return rows[GMM]["wer"] - rows[KALDI]["wer"]

    def get_memory(rows):
        return Cost(*rows[OURS]["train"]).total_megabytes

    yield Target(task, "Training, times faster", _make_speedup_getter("train", KALDI_TRAINING, OURS), "", ge, 2)
    yield Target(task, "Its memory", get_memory, " MB", lt, 2000)
    yield Target(task, f"{GMM}: training, times faster", _make_speedup_getter("train", KALDI_TRAINING, GMM), "", ge, 5)
    yield Target(task, f"{GMM}: decoding, times faster", _make_speedup_getter("decode", KALDI, GMM), "", ge, 4)
    yield Target(task, "The same, both at the stock beam", _make_speedup_getter("decode", KALDI, SAME_BEAM), "")
    yield Target(task, "The same, with the stock beam tuned", _make_speedup_getter("decode", TUNED, GMM), "")
    yield Target(task, f"{GMM}: WER, less the stock scripts'", get_wer_difference, " points", le, 0)


def _generate_targets():
    for task, bounds in MAX_WER.items():
        for name, max_wer in zip((OURS, ACCURATE), bounds, strict=True):
            row = ONE_BY_ONE.format(name) if task == "strangers" else name
            yield Target(task, f"{row}: WER", _make_wer_getter(row), "%", le, max_wer)
            if task in ("unseen", "telephony"):
                yield Target(task, f"{row}: language right", lambda rows, row=row: rows[row]["language"], "%", ge, 98)
        yield from _generate_kaldi_targets(task) if task in ("telephony", "an4", "read") else ()
    for title, name, size, max_seconds in (
        ("`kaldiwrap --help`", HELP, 0, 0.15),
        ("An unchanged rerun of a recipe", RERUN, 1, 1),
        ("One short file, from a cold start", TRANSCRIBE, 0, 1),
    ):
        yield Target("interfaces", title, lambda rows, n=name, s=size: Cost(*rows[n][s]).wall, " s", lt, max_seconds)


def format_table(rows):
    header = ["Task", "Measure", "Target", "Measured", "Met"]
    return format_markdown_table(
        header, (target.format_cells(rows) for target in _generate_targets()), num_label_columns=2
    )
