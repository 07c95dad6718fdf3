"""TDNN backpropagation and blockwise scoring."""

import numpy as np
import pytest

from kaldiwrap.acoustic.scorer import WeightedSumScorer
from kaldiwrap.acoustic.tdnn_scorer import INPUT_OFFSETS, STRIDE, TdnnScorer
from kaldiwrap.nnet.tdnn import Tdnn


def create_tdnn(random, depth, dtype=np.float64):
    shapes = Tdnn.get_weight_shapes(3 * len(INPUT_OFFSETS), 8, depth, 5, 4)
    weights = [random.normal(size=shape).astype(dtype) / 2 for shape in shapes]
    return Tdnn.from_weights(weights, [random.normal(size=size).astype(dtype) for _, size in shapes], INPUT_OFFSETS)


def compute_logits(tdnn, inputs, gains=None):
    return tdnn.compute_logits(tdnn.forward(inputs, gains).outputs[-1])


@pytest.mark.parametrize(("depth", "length"), [(0, 3), (1, 1), (1, 6), (4, 9)])
def test_gradients_match_finite_differences(depth, length):
    random = np.random.default_rng(0)
    tdnn, inputs = create_tdnn(random, depth), random.normal(size=(length, 2, 3))
    gains, logit_gradients = random.uniform(0.5, 1.5, (depth, 2, 8)), random.normal(size=(length, 2, 4))
    activations, logits = tdnn.forward(inputs, gains), compute_logits(tdnn, inputs, gains)
    for layer, spliced, gradients in zip(
        tdnn.layers, activations.inputs, tdnn.backward(activations, logit_gradients), strict=True
    ):
        direction = 1e-7 * random.normal(size=layer.weights.shape)
        layer.weights[:] += direction
        change = ((compute_logits(tdnn, inputs, gains) - logits) * logit_gradients).sum()
        layer.weights[:] -= direction
        assert change == pytest.approx(np.einsum("tsi,tso,io", spliced, gradients, direction), rel=1e-3)


@pytest.mark.parametrize("count", [0, 1, 2, 40, 2500])
def test_blockwise_scoring_matches_a_single_forward_pass(count):
    random = np.random.default_rng(0)
    tdnn, frames = create_tdnn(random, 4, np.float32), random.standard_normal((count, 3), np.float32)
    scorer = TdnnScorer(tdnn, np.zeros(3), np.ones(3), np.zeros(4))
    scores = scorer.compute_log_likelihoods(frames)
    assert scores.shape == (count, 4)
    if count:
        np.testing.assert_allclose(scores[::STRIDE], compute_logits(tdnn, frames[::STRIDE, None])[:, 0], atol=1e-4)
    combined = WeightedSumScorer([(0.5, scorer), (2, scorer)])
    np.testing.assert_allclose(
        combined.compute_log_likelihoods(frames, np.arange(0, count, 2)), 2.5 * scores[::2], rtol=1e-5
    )
