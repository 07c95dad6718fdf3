from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.scoring.evaluation import CalibrationStats
from kaldiwrap.scoring.significance import WerDifference, compute_permutation_p_value
from kaldiwrap.scoring.wer import ErrorCounts


@given(st.lists(st.integers(-5, 5), max_size=9))
def test_p_value_matches_exhaustive_sign_flips(differences):
    sums = [np.dot(signs, differences) for signs in product([-1, 1], repeat=len(differences))]
    assert compute_permutation_p_value(differences) == pytest.approx(
        np.mean(np.abs(sums) >= abs(sum(differences))), abs=1e-9
    )


def test_paired_test_detects_a_small_consistent_gain():
    first = [ErrorCounts(20, 1 + number % 15, 0, 0) for number in range(100)]
    second = [errors._replace(substitutions=errors.substitutions - (index < 10)) for index, errors in enumerate(first)]
    difference = WerDifference.from_errors(first, second)
    assert (difference.points, difference.better, difference.worse) == (-0.5, 10, 0)
    assert difference.p == pytest.approx(2 / 2**10)
    assert difference.interval[0] < -0.5 < difference.interval[1] < 0
    assert WerDifference.from_errors(first, first) == WerDifference(0, (0, 0), 1, 0, 0)


def test_auc_and_calibration_error():
    stats = CalibrationStats.from_confidences([1.0, 0.9, 0.9, 0.2], [True, True, False, False])
    assert stats.auc == 0.875
    assert stats.calibration_error == pytest.approx((abs(2.8 - 2) + 0.2) / 4)
    assert CalibrationStats.from_confidences([0.8], [True]).auc is None
