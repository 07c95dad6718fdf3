"""Statistical significance of a WER difference: paired bootstrap and exact permutation test."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kaldiwrap.scoring.wer import ErrorCounts, compute_bootstrap_interval, compute_percent

SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class WerDifference:
    """The second system's WER minus the first's. Field names are JSON keys."""

    points: float  # Percentage points.
    interval: tuple[float, float]  # 95%, from a paired bootstrap.
    p: float
    better: int  # The number of utterances with fewer errors from the second system.
    worse: int

    @classmethod
    def from_errors(cls, first: Sequence[ErrorCounts], second: Sequence[ErrorCounts]) -> WerDifference:
        rows = [(after.total - before.total, before.words) for before, after in zip(first, second, strict=True)]
        differences = [difference for difference, _ in rows]
        return cls(
            compute_percent(sum(differences), sum(errors.words for errors in first)),
            compute_bootstrap_interval(rows),
            compute_permutation_p_value(differences),
            sum(difference < 0 for difference in differences),
            sum(difference > 0 for difference in differences),
        )


def compute_permutation_p_value(differences: Sequence[int]) -> float:
    """Compute the exact two-sided p-value of the sum of `differences` under random sign flips."""
    size = 2 * sum(map(abs, differences)) + 1
    angles, spectrum = 2 * np.pi * np.arange(size) / size, np.ones(size)
    for magnitude, count in Counter(map(abs, differences)).items():
        spectrum *= np.cos(magnitude * angles) ** count
    sums = np.minimum(np.arange(size), size - np.arange(size))
    return round(float(np.fft.ifft(spectrum).real[sums >= abs(sum(differences))].sum().clip(0, 1)), 10)
