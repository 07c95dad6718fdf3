import numpy as np
import pytest

from kaldiwrap.decoding.lattice import DecodingWeights
from kaldiwrap.recipe.train.tuning import LM_WEIGHTS, WORD_PENALTIES, choose_weights


@pytest.mark.parametrize(
    ("min_errors", "slope", "expected"),
    [(300, 2, DecodingWeights(14, 0.5)), (300, 9, DecodingWeights(24, 0.5)), (4, 2, DecodingWeights(24, 0.5))],
)
def test_weights_leave_the_prior_only_for_a_gain_above_the_noise(min_errors, slope, expected):
    steps = np.abs(np.arange(len(LM_WEIGHTS)) - LM_WEIGHTS.index(24))
    assert choose_weights(min_errors + slope * np.outer(steps, np.ones(len(WORD_PENALTIES), int))) == expected
