"""AdamW and the learning rate schedule."""

import numpy as np
import pytest

from kaldiwrap.nnet.optimiser import AdamW, compute_learning_rate_scale


def test_learning_rate_warms_up_and_decays_linearly():
    scales = [compute_learning_rate_scale(index, 10, warm_up_fraction=0.4) for index in range(10)]
    assert scales == pytest.approx([0.25, 0.5, 0.75, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1])


def test_adamw_minimises_an_ill_conditioned_quadratic_in_place():
    parameters, minimum, curvatures = np.zeros(3), np.array([1, -2, 0.5]), np.array([1e-3, 1, 1e3])
    optimiser = AdamW([parameters], weight_decay=0)
    for index in range(300):
        optimiser.step([curvatures * (parameters - minimum)], 0.1 * compute_learning_rate_scale(index, 300, 0.05))
    np.testing.assert_allclose(parameters, minimum, atol=1e-3)
