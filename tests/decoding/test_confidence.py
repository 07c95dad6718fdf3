from dataclasses import astuple

import numpy as np
import pytest

from kaldiwrap.decoding.confidence import ConfidenceCalibration
from kaldiwrap.decoding.lattice import DecodingWeights, Lattice, WordHypothesis
from kaldiwrap.formats.lattice import LatticeArc


def test_log_likelihood_ratio_is_the_mean_difference_from_the_best_pdf():
    def make_arc(source, target, word, cost, *transitions):
        return LatticeArc(source, target, word, cost, 0, np.array(transitions, "<i4").tobytes())

    lattice = Lattice(
        [make_arc(0, 1, 0, 0, 1), make_arc(1, 2, 5, 0, 1, 2), make_arc(1, 2, 6, 1, 2, 2), make_arc(2, 3, 7, 0, 1)]
    )
    lattice.compute_log_likelihood_ratios(
        np.array([[0, -9], [-1, -4], [-2, -8], [-7, -3]], np.float32), np.array([0, 0, 1])
    )
    assert [
        (hypothesis.word, hypothesis.log_likelihood_ratio)
        for hypothesis in lattice.get_word_hypotheses(DecodingWeights())
    ] == [(5, 3), (7, 4)]


def test_fit_recovers_the_true_weights():
    rng, true_calibration = np.random.default_rng(0), ConfidenceCalibration(-0.5, 0.5, 0.0, -0.1, -0.2)
    segments = [[WordHypothesis(1, 0, 9, rng.beta(0.6, 0.2), rng.gamma(2, 2)) for _ in range(8)] for _ in range(2000)]
    is_correct = [rng.random() < probability for words in segments for probability in true_calibration(words)]
    assert astuple(ConfidenceCalibration.fit(segments, is_correct, ConfidenceCalibration())) == pytest.approx(
        astuple(true_calibration), abs=0.15
    )


def test_prior_limits_confidence_when_held_out_speech_has_no_errors():
    assert ConfidenceCalibration.fit([], [], ConfidenceCalibration()) == ConfidenceCalibration()
    certain, tied, mismatched = (
        WordHypothesis(1, 0, 9, 1.0, 1.0),
        WordHypothesis(1, 0, 9, 0.5, 3.0),
        WordHypothesis(1, 0, 9, 1.0, 15.0),
    )
    fitted = ConfidenceCalibration.fit([[certain]] * 200, [True] * 200, ConfidenceCalibration())
    assert fitted([certain]) > [0.98]
    assert max(fitted([tied]) + fitted([mismatched])) < 0.7
