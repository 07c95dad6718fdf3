"""Weight initialisation and the softmax cross-entropy loss, for feed-forward networks."""

from collections.abc import Iterable

import numpy as np

from kaldiwrap.formats.binary import Floats, Ints

_MIN_LOG_PROBABILITY = -27  # Smaller values lead to denormal numbers, which are slow.


def initialise_weights(
    shapes: Iterable[tuple[int, int]], random: np.random.Generator
) -> tuple[list[Floats], list[Floats]]:
    """Return LeCun-normal weights of the (input_dim, output_dim) `shapes`, and zero biases."""
    weights = [random.standard_normal(shape, np.float32) / shape[0] ** 0.5 for shape in shapes]
    return weights, [np.zeros(matrix.shape[1], np.float32) for matrix in weights]


def compute_cross_entropy_gradients(logits: Floats, targets: Ints) -> Floats:
    """Return the gradient of the summed cross-entropy with respect to `logits` (num_examples, num_classes)."""
    gradients: Floats = logits - logits.max(axis=1, keepdims=True)
    np.exp(np.maximum(gradients, _MIN_LOG_PROBABILITY, out=gradients), out=gradients)
    gradients /= gradients.sum(axis=1, keepdims=True)
    gradients[np.arange(len(targets)), targets] -= 1
    return gradients
