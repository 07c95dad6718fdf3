"""A multilayer perceptron (MLP) that classifies a letter's phone chunk from a window of letters."""

import itertools
from dataclasses import dataclass

import numpy as np

from kaldiwrap.formats.npz import Arrays, require_valid
from kaldiwrap.formats.ragged_array import Array
from kaldiwrap.nnet.feed_forward import compute_cross_entropy_gradients, initialise_weights
from kaldiwrap.nnet.optimiser import AdamW, compute_learning_rate_scale
from kaldiwrap.runtime.progress import show_progress

CONTEXT_LETTERS = 5
_EMBEDDING_DIM = 12
_HIDDEN_DIMS = (256, 128)
_BATCH_SIZE = 256
_NUM_EPOCHS = 20
_MIN_STEPS = 50
_MAX_STEPS = 5000  # Bounds the training time on a large dictionary.
_LEARNING_RATE = 0.006
_WARM_UP_FRACTION = 0.05
_WEIGHT_DECAY = 100  # Divided by the square root of the number of examples, since small data sets overfit.
_BLOCK_SIZE = 1024


@dataclass(frozen=True)
class LetterWindowNetwork:
    """Affine layers with ReLUs between them. `windows` holds letter IDs, (num_examples, 2 * CONTEXT_LETTERS + 1)."""

    embeddings: Array
    weights: list[Array]
    biases: list[Array]

    @property
    def class_count(self) -> int:
        return len(self.biases[-1])

    def compute_logits(self, windows: Array) -> Array:
        blocks = np.split(windows, range(_BLOCK_SIZE, len(windows), _BLOCK_SIZE))
        return np.concatenate([self._compute_activations(block)[-1] for block in blocks])

    def compute_gradients(self, windows: Array, targets: Array) -> list[Array]:
        """Return the gradients of the mean cross-entropy, in the order of `get_parameters`."""
        *inputs, logits = self._compute_activations(windows)
        deltas = [compute_cross_entropy_gradients(logits, targets)]
        for index in range(len(inputs) - 1, 0, -1):
            deltas.insert(0, deltas[0] @ self.weights[index].T)
            deltas[0] *= inputs[index] > 0
        deltas = [delta / len(targets) for delta in deltas]
        weight_gradients = [layer_inputs.T @ delta for layer_inputs, delta in zip(inputs, deltas, strict=True)]
        input_gradients, dim = deltas[0] @ self.weights[0].T, self.embeddings.shape[1]
        indices = windows[..., None] * dim + np.arange(dim)
        sums = np.bincount(indices.ravel(), input_gradients.ravel(), self.embeddings.size)
        embedding_gradients = sums.reshape(-1, dim).astype(input_gradients.dtype)
        return [embedding_gradients, *weight_gradients, *(delta.sum(axis=0) for delta in deltas)]

    def get_parameters(self) -> list[Array]:
        return [self.embeddings, *self.weights, *self.biases]

    def _compute_activations(self, windows: Array) -> list[Array]:
        """Return each layer's inputs, and then the logits."""
        activations: list[Array] = [self.embeddings.take(windows, axis=0).reshape(len(windows), -1)]
        for weights, biases in zip(self.weights, self.biases, strict=True):
            if len(activations) > 1:
                np.maximum(activations[-1], 0, out=activations[-1])
            activations.append(activations[-1] @ weights)
            activations[-1] += biases
        return activations

    def to_arrays(self) -> Arrays:
        return {f"network_{index}": values.astype(np.float16) for index, values in enumerate(self.get_parameters())}

    @classmethod
    def from_arrays(cls, arrays: Arrays, letter_count: int) -> LetterWindowNetwork:
        depth = len(_HIDDEN_DIMS) + 1
        embeddings, *rest = (arrays[f"network_{index}"].astype(np.float32) for index in range(2 * depth + 1))
        network = cls(embeddings, rest[:depth], rest[depth:])
        dims = _get_layer_dims(network.class_count)
        shapes = [(letter_count, _EMBEDDING_DIM), *itertools.pairwise(dims), *zip(dims[1:])]
        require_valid([values.shape for values in network.get_parameters()] == shapes and network.class_count)
        return network


def train_network(windows: Array, targets: Array) -> LetterWindowNetwork:
    """Train with AdamW to predict the class IDs in `targets`."""
    random = np.random.default_rng(0)
    dims = _get_layer_dims(targets.max() + 1)
    embeddings = 0.5 * random.standard_normal((windows.max() + 1, _EMBEDDING_DIM), np.float32)
    network = LetterWindowNetwork(embeddings, *initialise_weights(itertools.pairwise(dims), random))
    num_steps = min(max(_NUM_EPOCHS * len(targets) // _BATCH_SIZE, _MIN_STEPS), _MAX_STEPS)
    num_epochs = -(-num_steps * _BATCH_SIZE // len(targets))
    order = np.concatenate([random.permutation(len(targets)) for _ in range(num_epochs)])
    optimiser = AdamW(network.get_parameters(), _WEIGHT_DECAY / max(len(targets), _BATCH_SIZE) ** 0.5)
    with show_progress("Training G2P", num_steps) as advance:
        for index, batch in enumerate(order[: num_steps * _BATCH_SIZE].reshape(num_steps, -1)):
            learning_rate = _LEARNING_RATE * compute_learning_rate_scale(index, num_steps, _WARM_UP_FRACTION)
            optimiser.step(network.compute_gradients(windows[batch], targets[batch]), learning_rate)
            advance(1)
    # Round to the stored precision, so that a loaded model gives the same predictions.
    return LetterWindowNetwork.from_arrays(network.to_arrays(), len(network.embeddings))


def _get_layer_dims(class_count: int) -> list[int]:
    return [(2 * CONTEXT_LETTERS + 1) * _EMBEDDING_DIM, *_HIDDEN_DIMS, int(class_count)]
