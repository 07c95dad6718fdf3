"""Word confidence: logistic regression on lattice posteriors and acoustic log-likelihood ratios.

The posterior only compares a word with its competitors; the ratio measures whether it matches the audio at all.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kaldiwrap.decoding.lattice import WordHypothesis

_Doubles = NDArray[np.float64]

_POSTERIOR_FLOOR = 1e-3  # The resolution of a pruned lattice.
# Of each weight's Gaussian prior, which matters because held-out speech may have few errors.
_PRIOR_STDDEVS = np.array([0.7, 0.1, 0.1, 0.15, 0.15])
_NUM_ITERATIONS = 100


@dataclass(frozen=True)
class ConfidenceCalibration:
    """A weight per column of `compute_confidence_features`. The defaults are for a GMM without held-out speech."""

    bias: float = 0.9
    posterior: float = 0.36
    nearby_posterior: float = 0.16
    misfit: float = -0.25  # The weight of the log-likelihood ratio.
    nearby_misfit: float = -0.26

    def __call__(self, words: Sequence[WordHypothesis]) -> list[float]:
        """Return the probability that each of one segment's `words` is correct."""
        scores: list[float] = _compute_sigmoid(compute_confidence_features(words) @ astuple(self)).round(3).tolist()
        return scores

    @classmethod
    def fit(
        cls, segments: Sequence[Sequence[WordHypothesis]], is_correct: Sequence[bool], prior: ConfidenceCalibration
    ) -> ConfidenceCalibration:
        """Estimate MAP weights from the labels `is_correct`, one per word, with a Gaussian prior around `prior`."""
        features = np.concatenate([compute_confidence_features(words) for words in (*segments, ())])
        prior_means, precision = np.array(astuple(prior)), _PRIOR_STDDEVS**-2
        weights = prior_means
        for _ in range(_NUM_ITERATIONS):
            logits = features @ weights
            residuals = np.array(is_correct) - _compute_sigmoid(logits)
            gradient = features.T @ residuals - precision * (weights - prior_means)
            # With the curvature of the Jaakkola-Jordan bound, unlike Newton's method, no step overshoots.
            curvature = np.tanh(np.abs(logits) / 2 + 1e-6) / (2 * np.abs(logits) + 4e-6)
            weights = weights + np.linalg.solve((features.T * curvature) @ features + np.diag(precision), gradient)
        return cls(*weights.round(4).tolist())


class DefaultCalibrations(NamedTuple):
    """The defaults for one kind of acoustic model.

    A phrase list or grammar has few competing words, and rejection has already removed most errors, so the
    calibration for the default graph would be far too low there.
    """

    default_graph: ConfidenceCalibration
    after_rejection: ConfidenceCalibration
    forced_choice: ConfidenceCalibration


GMM_CALIBRATIONS = DefaultCalibrations(
    ConfidenceCalibration(),
    ConfidenceCalibration(2.09, 0.29, 0.29, -0.22, -0.15),
    ConfidenceCalibration(1.91, 0.26, 0.16, -0.22, -0.19),
)
ENCODER_CALIBRATIONS = DefaultCalibrations(
    ConfidenceCalibration(-0.26, 0.4, 0.19, -0.12, -0.28),
    ConfidenceCalibration(1.02, 0.25, 0.25, -0.12, -0.18),
    ConfidenceCalibration(1.53, 0.32, 0.19, -0.18, -0.4),
)


def compute_confidence_features(words: Sequence[WordHypothesis]) -> _Doubles:
    """Return (num_words, 5): 1, posterior log-odds, its 3-word mean, log-likelihood ratio, and its 3-word mean."""
    posterior, ratio = np.array([(word.posterior, word.log_likelihood_ratio) for word in words]).reshape(-1, 2).T
    log_odds, ones = np.log((posterior + _POSTERIOR_FLOOR) / (1 - posterior + _POSTERIOR_FLOOR)), np.ones(len(words))
    mean_log_odds, mean_ratio = (_add_neighbours(column) / _add_neighbours(ones) for column in (log_odds, ratio))
    return np.column_stack([ones, log_odds, mean_log_odds, ratio, mean_ratio])


def _add_neighbours(values: _Doubles) -> _Doubles:
    sums = values.copy()
    sums[1:] += values[:-1]
    sums[:-1] += values[1:]
    return sums


def _compute_sigmoid(logits: _Doubles) -> _Doubles:
    return 0.5 + 0.5 * np.tanh(logits / 2)
