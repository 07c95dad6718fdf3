"""WER as Kaldi's `compute-wer` counts it (with kaldialign), and the `wer_details` files of Kaldi's scripts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import kaldialign

from kaldiwrap.formats.kaldi_text import write_rows
from kaldiwrap.scoring.wer import ErrorCounts, ErrorRate

_Words = tuple[str, ...]

_EPSILON = "***"
_OPERATIONS = {"C": "correct", "S": "substitution", "I": "insertion", "D": "deletion"}


class WerStats:
    """Error counts for a test set. An utterance with no hypothesis counts as deletions."""

    def __init__(self, references: Mapping[str, _Words], hypotheses: Mapping[str, _Words]) -> None:
        self.references, self.hypotheses = references, hypotheses
        self.utterance_errors = {key: _count_errors(references[key], hypotheses.get(key, ())) for key in references}
        self.totals = ErrorCounts(*map(sum, zip(*self.utterance_errors.values(), strict=True)))
        self.num_errors = self.totals.total

    @cached_property
    def error_rate(self) -> ErrorRate:
        return ErrorRate.from_counts(list(self.utterance_errors.values()))

    def format_wer_line(self) -> str:
        words, substitutions, deletions, insertions = self.totals
        counts = f"{self.num_errors} / {words}, {insertions} ins, {deletions} del, {substitutions} sub"
        return f"%WER {100 * self.num_errors / max(words, 1):.2f} [ {counts} ]"

    def format_report(self) -> str:
        total, num_incorrect = len(self.references), sum(errors.total > 0 for errors in self.utterance_errors.values())
        return (
            f"{self.format_wer_line()}\n%SER {100 * num_incorrect / total:.2f} [ {num_incorrect} / {total} ]\n"
            f"Scored {total} sentences, {total - len(self.hypotheses)} not present in hyp.\n"
        )


def write_wer_details(directory: Path, stats: WerStats, utt2spk: Mapping[str, str]) -> None:
    pairs = {
        key: kaldialign.align(words, stats.hypotheses.get(key, ()), _EPSILON) for key, words in stats.references.items()
    }
    write_rows(directory / "per_utt", (row for key in pairs for row in _format_utterance_rows(key, pairs[key])))
    counts = Counter(pair for alignment in pairs.values() for pair in alignment)
    operations = sorted((_OPERATIONS[_get_edit_operation(*pair)], -count, pair) for pair, count in counts.items())
    write_rows(directory / "ops", ([f"{name:<13}", *pair, -count] for name, count, pair in operations))
    speakers = defaultdict(list)
    for key, errors in stats.utterance_errors.items():
        speakers[utt2spk.get(key, key)].append(errors)
    groups = [*sorted(speakers.items()), ("SUM", list(stats.utterance_errors.values()))]
    rows = [["SPEAKER", "id", "#SENT", "#WORD", "Corr", "Sub", "Ins", "Del", "Err", "S.Err"]]
    rows += [row for name, speaker_errors in groups for row in _format_speaker_rows(name, speaker_errors)]
    width = max(len(row[0]) for row in rows)
    padded_rows = ([name.ljust(width), kind.ljust(3), *(cell.rjust(10) for cell in rest)] for name, kind, *rest in rows)
    write_rows(directory / "per_spk", padded_rows)
    wer, (low, high) = stats.error_rate.wer, stats.error_rate.interval
    write_rows(directory / "wer_bootci", [[f"Set1: %WER {wer:.2f} 95% Conf Interval [ {low:.2f}, {high:.2f} ]"]])


@lru_cache(1 << 16)  # Most grid points give the same hypothesis.
def _count_errors(reference: _Words, hypothesis: _Words) -> ErrorCounts:
    if not reference or not hypothesis:
        return ErrorCounts(len(reference), 0, len(reference), len(hypothesis))
    counts = kaldialign.edit_distance(reference, hypothesis)
    return ErrorCounts(len(reference), counts["sub"], counts["del"], counts["ins"])


def _get_edit_operation(reference: str, hypothesis: str) -> str:
    return "C" if reference == hypothesis else "I" if reference == _EPSILON else "D" if hypothesis == _EPSILON else "S"


def _format_utterance_rows(utterance_id: str, pairs: Sequence[tuple[str, str]]) -> Iterator[list[object]]:
    columns = [(reference, hypothesis, _get_edit_operation(reference, hypothesis)) for reference, hypothesis in pairs]
    for index, name in enumerate(("ref", "hyp", "op ")):
        yield [utterance_id, name, *(column[index].center(max(map(len, column)) + 1) for column in columns)]
    yield [utterance_id, "#csid", *(sum(column[2] == letter for column in columns) for letter in _OPERATIONS)]


def _format_speaker_rows(speaker: str, utterance_errors: Sequence[ErrorCounts]) -> list[list[str]]:
    totals, total = ErrorCounts(*map(sum, zip(*utterance_errors, strict=True))), len(utterance_errors)
    words, substitutions, deletions, insertions = totals
    counts = [words - substitutions - deletions, substitutions, insertions, deletions, totals.total]
    num_incorrect = sum(errors.total > 0 for errors in utterance_errors)
    fractions = [*(count / max(words, 1) for count in counts), num_incorrect / total]
    return [
        [speaker, "raw", *map(str, [total, words, *counts, num_incorrect])],
        [speaker, "sys", str(total), str(words), *(f"{100 * fraction:.2f}" for fraction in fractions)],
    ]
