"""The optimisers, AdamW and natural-gradient descent, and their learning rate schedule."""

from collections.abc import Sequence

import numpy as np

from kaldiwrap.formats.binary import Floats

_STATISTICS_INTERVAL_STEPS = 10
_INVERSION_INTERVAL_STEPS = 60
_STATISTICS_DECAY = 0.8
# Added to each factor's eigenvalues, as a fraction of their mean.
_INPUT_DAMPING = 0.1
_OUTPUT_DAMPING = 0.4
_WEIGHT_DECAY = 0.1


def compute_learning_rate_scale(step_index: int, num_steps: int, warm_up_fraction: float) -> float:
    """Return the factor of a linear warm-up over `warm_up_fraction` of `num_steps`, followed by linear decay."""
    return min((step_index + 1) / (warm_up_fraction * num_steps), 1 - step_index / num_steps)


class AdamW:
    """Updates `parameters` in place, with betas (0.9, 0.99). Only the second moment is bias-corrected."""

    def __init__(self, parameters: Sequence[Floats], weight_decay: float) -> None:
        self._state = [(values, np.zeros_like(values), np.zeros_like(values)) for values in parameters]
        self._weight_decay, self._step_count = weight_decay, 0

    def step(self, gradients: Sequence[Floats], learning_rate: float) -> None:
        self._step_count += 1
        for (values, mean, mean_square), gradient in zip(self._state, gradients, strict=True):
            gradient += 1e-12  # Keeps the moments of an unused unit from becoming denormal.
            mean += 0.1 * (gradient - mean)
            mean_square += 0.01 * (gradient * gradient - mean_square)
            values *= 1 - learning_rate * self._weight_decay
            values -= learning_rate * (1 - 0.99**self._step_count) ** 0.5 * mean / (np.sqrt(mean_square) + 1e-8)


class NaturalGradient:
    """Updates one layer's `weights` and `biases` in place, with the curvature factored by inputs and outputs.

    After Povey, Zhang and Khudanpur (2015), and Martens and Grosse (2015). It needs several times fewer examples
    than Adam does, which matters on a CPU.
    With `diagonal_output`, the factor for the outputs is diagonal, which suits a layer with many.
    """

    def __init__(self, weights: Floats, biases: Floats, diagonal_output: bool) -> None:
        self._weights, self._biases, self._diagonal_output = weights, biases, diagonal_output
        self._step_count = 0
        input_dim, output_dim = weights.shape
        self._input_factor = np.zeros((input_dim + 1, input_dim + 1), np.float32)
        self._output_factor = np.zeros(output_dim if diagonal_output else (output_dim,) * 2, np.float32)

    def step(self, inputs: Sequence[Floats], gradients: Sequence[Floats], learning_rate: float) -> None:
        """Take a step whose RMS is `learning_rate`, whatever the gradient's norm.

        `inputs` and `gradients` hold a matrix, with a row for each example, for each shard of the batch.
        """
        shards, step_count = list(zip(inputs, gradients, strict=True)), self._step_count
        # At first the statistics change quickly, so they are also updated at each power of two.
        is_early = step_count & (step_count - 1) == 0 and step_count < _INVERSION_INTERVAL_STEPS
        if is_early or step_count % _STATISTICS_INTERVAL_STEPS == 0:
            self._update_factors(np.concatenate(inputs), np.concatenate(gradients))
        if is_early or step_count % _INVERSION_INTERVAL_STEPS == 0:
            self._input_inverse = _invert_factor(self._input_factor, _INPUT_DAMPING)
            self._output_inverse = _invert_factor(self._output_factor, _OUTPUT_DAMPING)
        self._step_count += 1
        update = np.zeros((len(self._input_factor), len(self._biases)), np.float32)
        for shard_inputs, shard_gradients in shards:
            update[:-1] += shard_inputs.T @ shard_gradients
            update[-1] += shard_gradients.sum(axis=0)
        update = self._input_inverse @ update
        update = update * self._output_inverse if self._diagonal_output else update @ self._output_inverse
        update *= np.float32(learning_rate * update.size**0.5 / (np.linalg.norm(update) + 1e-20))
        self._weights *= np.float32(1 - learning_rate * _WEIGHT_DECAY)
        self._weights -= update[:-1]
        self._biases -= update[-1]

    def _update_factors(self, inputs: Floats, gradients: Floats) -> None:
        extended = np.column_stack([inputs, np.ones(len(inputs), np.float32)])
        self._input_factor = _STATISTICS_DECAY * self._input_factor + extended.T @ extended
        squares = np.square(gradients).sum(axis=0) if self._diagonal_output else gradients.T @ gradients
        self._output_factor = _STATISTICS_DECAY * self._output_factor + squares


def _invert_factor(factor: Floats, damping: float) -> Floats:
    """Of a diagonal factor, only the square root is inverted: rare outputs would take excessive steps."""
    if factor.ndim == 1:
        return np.asarray((factor / (factor.mean() + 1e-20) + damping) ** -0.5)
    scaled = factor / (factor.diagonal().mean() + 1e-20)
    inverse = np.linalg.inv(scaled + damping * np.eye(len(factor))).astype(np.float32)
    return np.where(np.abs(inverse) > 1e-12, inverse, 0)  # Dead units would leave denormal numbers.
