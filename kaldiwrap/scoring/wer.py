"""Word error rate (WER): Levenshtein alignment as in NIST's sclite, and bootstrap confidence intervals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Scores are savings relative to a deletion plus an insertion, which cost 3 each; a substitution costs 4.
_MATCH_SCORE = 6
_SUBSTITUTION_SCORE = 2
_BLOCK_ROWS = 256  # Only the first row of each block is stored, so that hours of words fit in memory.
_NUM_BOOTSTRAP_SAMPLES = 2000
_Z_95 = 1.96

AlignedPair = tuple[str | None, str | None]  # (reference, hypothesis); None marks an insertion or a deletion.
_Row = NDArray[np.int32]


def align_words(reference: Sequence[str], hypothesis: Sequence[str]) -> list[AlignedPair]:
    """Align with sclite's costs and tie-breaks; kaldialign's sclite mode breaks ties differently."""
    ids = {word: index for index, word in enumerate({*reference, *hypothesis})}
    reference_ids = np.array([ids[word] for word in reference], np.int32)
    hypothesis_ids = np.array([ids[word] for word in hypothesis], np.int32)
    starts = range(0, len(reference), _BLOCK_ROWS)
    first_rows = [np.zeros(len(hypothesis) + 1, np.int32)]
    for start in starts[:-1]:
        block = reference_ids[start : start + _BLOCK_ROWS]
        first_rows.append(_compute_score_rows(first_rows[-1], block, hypothesis_ids)[-1].copy())
    pairs: list[AlignedPair] = []
    row, column = len(reference), len(hypothesis)
    for start in reversed(starts):
        get_score = _compute_score_rows(first_rows.pop(), reference_ids[start:row], hypothesis_ids).item
        while row > start:
            reference_word, hypothesis_word = reference[row - 1], column and hypothesis[column - 1]
            score = get_score(row - start, column)
            pair_score = _MATCH_SCORE if reference_word == hypothesis_word else _SUBSTITUTION_SCORE
            if hypothesis_word and score == get_score(row - start - 1, column - 1) + pair_score:
                pairs.append((reference_word, hypothesis_word))
                row, column = row - 1, column - 1
            elif hypothesis_word and score == get_score(row - start, column - 1):
                pairs.append((None, hypothesis_word))
                column -= 1
            else:
                pairs.append((reference_word, None))
                row -= 1
    return [*((None, word) for word in hypothesis[:column]), *reversed(pairs)]


def _compute_score_rows(first_row: _Row, reference_ids: _Row, hypothesis_ids: _Row) -> _Row:
    """Compute the best scores of all prefix pairs, (num_reference + 1, num_hypothesis + 1), from `first_row`."""
    table = np.zeros((len(reference_ids) + 1, len(first_row)), np.int32)
    is_match = reference_ids[:, None] == hypothesis_ids
    table[0], table[1:, 1:] = first_row, np.where(is_match, np.int8(_MATCH_SCORE), np.int8(_SUBSTITUTION_SCORE))
    for previous, row in pairwise(table):
        row[1:] += previous[:-1]
        np.maximum.accumulate(np.maximum(row, previous), out=row)
    return table


def mark_correct_words(pairs: Sequence[AlignedPair]) -> list[bool]:
    """Return whether each hypothesis word is correct."""
    return [reference == hypothesis for reference, hypothesis in pairs if hypothesis is not None]


class ErrorCounts(NamedTuple):
    words: int
    substitutions: int
    deletions: int
    insertions: int

    @classmethod
    def from_alignment(cls, pairs: Sequence[AlignedPair]) -> ErrorCounts:
        insertions, deletions = (sum(pair[side] is None for pair in pairs) for side in (0, 1))
        num_errors = sum(reference != hypothesis for reference, hypothesis in pairs)
        return cls(len(pairs) - insertions, num_errors - deletions - insertions, deletions, insertions)

    @property
    def total(self) -> int:
        return self.substitutions + self.deletions + self.insertions


def count_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> ErrorCounts:
    return ErrorCounts.from_alignment(align_words(reference, hypothesis))


@dataclass(frozen=True)
class ErrorRate:
    """`wer` in percent, with a 95% `interval` from a bootstrap over utterances."""

    wer: float
    interval: tuple[float, float]
    utterances: int
    words: int
    substitutions: int
    deletions: int
    insertions: int

    @classmethod
    def from_counts(cls, utterance_errors: Sequence[ErrorCounts]) -> ErrorRate:
        totals = ErrorCounts(*np.sum(utterance_errors, axis=0).tolist())
        interval = compute_bootstrap_interval([(errors.total, errors.words) for errors in utterance_errors])
        return cls(compute_percent(totals.total, totals.words), interval, len(utterance_errors), *totals)


@dataclass(frozen=True)
class Proportion:
    """`count` of `total` in percent, with Wilson's 95% interval, which is non-empty even at 0 and 100."""

    percent: float
    interval: tuple[float, float]
    count: int
    total: int

    @classmethod
    def from_outcomes(cls, outcomes: Sequence[bool]) -> Proportion:
        count, total = sum(outcomes), len(outcomes)
        centre, half_width = count + _Z_95**2 / 2, _Z_95 * math.sqrt(count * (1 - count / max(total, 1)) + _Z_95**2 / 4)
        low, high = max(centre - half_width, 0), centre + half_width
        interval = compute_percent(low, total + _Z_95**2), compute_percent(high, total + _Z_95**2)
        return cls(compute_percent(count, total), interval, count, total)


def compute_percent(count: float, total: float) -> float:
    return round(100 * count / max(total, 1), 2)


def compute_bootstrap_interval(rows: Sequence[tuple[int, int]]) -> tuple[float, float]:
    """Compute the 95% interval of the WER, in percent, from one (errors, words) row per utterance."""
    errors, words = compute_bootstrap_sums(rows).T
    low, high = np.percentile(100 * errors / np.maximum(words, 1), [2.5, 97.5]).round(2).tolist()
    return low, high


def compute_bootstrap_sums(rows: Sequence[tuple[int, ...]]) -> NDArray[np.int64]:
    """Compute the column sums of bootstrap resamples of `rows`, shape (num_samples, num_columns)."""
    unique_rows, counts = np.unique(rows, axis=0, return_counts=True)
    weights = np.random.default_rng(0).multinomial(len(rows), counts / len(rows), _NUM_BOOTSTRAP_SAMPLES)
    return np.asarray(weights @ unique_rows)
