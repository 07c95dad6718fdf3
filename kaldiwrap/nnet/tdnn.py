"""The forward and backward passes of a factored TDNN (Povey and others, 2018).

Arrays have shape (num_steps, num_sequences, dim), so that a step's neighbours are contiguous slices.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kaldiwrap.formats.binary import Floats
from kaldiwrap.formats.npz import Arrays, require_valid

_NUM_DENSE_BLOCKS = 2  # Later blocks have a dilation of 2.
_NORM_EPSILON = np.float32(1e-4)
_BLOCK_STEPS = 400
MAX_DEPTH = 16
MAX_WIDTH = 4096


class TdnnLayer(NamedTuple):
    """An affine map of the steps at `offsets`, concatenated. Sequences are padded with zeros."""

    weights: Floats
    biases: Floats
    offsets: Sequence[int]

    def splice_inputs(self, inputs: Floats) -> Floats:
        if len(self.offsets) == 1:
            return inputs
        spliced = np.zeros((*inputs.shape[:2], len(self.offsets), inputs.shape[2]), inputs.dtype)
        for index, output_steps, input_steps in self._get_overlaps(len(inputs)):
            spliced[output_steps, :, index] = inputs[input_steps]
        return spliced.reshape(*inputs.shape[:2], -1)

    def compute_outputs(self, spliced: Floats) -> Floats:
        outputs = _multiply_matrix(spliced, self.weights)
        outputs += self.biases
        return outputs

    def compute_input_gradients(self, gradients: Floats) -> Floats:
        spliced = _multiply_matrix(gradients, self.weights.T).reshape(*gradients.shape[:2], len(self.offsets), -1)
        input_gradients = np.zeros_like(spliced[:, :, 0])
        for index, output_steps, input_steps in self._get_overlaps(len(gradients)):
            input_gradients[input_steps] += spliced[output_steps, :, index]
        return input_gradients

    def _get_overlaps(self, num_steps: int) -> Iterator[tuple[int, slice, slice]]:
        for index, offset in enumerate(self.offsets):
            start, count = max(-offset, 0), max(num_steps - abs(offset), 0)
            yield index, slice(start, start + count), slice(start + offset, start + offset + count)


class TdnnActivations(NamedTuple):
    """What the backward pass needs: each layer's spliced inputs and its outputs, and each RMS norm's."""

    inputs: list[Floats]
    outputs: list[Floats]
    normalised: list[tuple[Floats, Floats]]
    gains: Floats


@dataclass(frozen=True)
class Tdnn:
    """An input layer, residual bottleneck blocks, an embedding layer and an output layer."""

    layers: Sequence[TdnnLayer]

    @staticmethod
    def get_weight_shapes(
        spliced_dim: int, width: int, depth: int, embedding_dim: int, num_pdfs: int
    ) -> list[tuple[int, int]]:
        bottleneck_dim = -(-width // 4)
        block = [(2 * width, bottleneck_dim), (2 * bottleneck_dim, width)]
        return [(spliced_dim, width), *block * depth, (width, embedding_dim), (embedding_dim, num_pdfs)]

    @classmethod
    def from_weights(
        cls, weights: Sequence[Floats], biases: Sequence[Floats], input_offsets: Sequence[int] = (0,)
    ) -> Tdnn:
        dilations = (1 if block < _NUM_DENSE_BLOCKS else 2 for block in range((len(weights) - 3) // 2))
        blocks = itertools.chain.from_iterable([(-dilation, 0), (0, dilation)] for dilation in dilations)
        return cls(list(map(TdnnLayer, weights, biases, [input_offsets, *blocks, (0,), (0,)], strict=True)))

    @classmethod
    def from_arrays(cls, arrays: Arrays, input_dim: int, num_pdfs: int, input_offsets: Sequence[int] = (0,)) -> Tdnn:
        """Invert `to_arrays`. Raises ValueError or LookupError if a shape is wrong."""
        names = itertools.takewhile(arrays.__contains__, map("layer_{}".format, itertools.count()))
        matrices = [arrays[name].astype(np.float32) for name in names]
        weights, biases = [matrix[:-1] for matrix in matrices], [matrix[-1] for matrix in matrices]
        (width, embedding_dim), depth = weights[-2].shape, (len(matrices) - 3) // 2
        shapes = cls.get_weight_shapes(len(input_offsets) * input_dim, width, depth, embedding_dim, num_pdfs)
        require_valid([matrix.shape for matrix in weights] == shapes and depth <= MAX_DEPTH)
        require_valid(0 < width <= MAX_WIDTH and 0 < embedding_dim <= MAX_WIDTH)
        return cls.from_weights(weights, biases, input_offsets)

    def to_arrays(self) -> dict[str, Floats]:
        return {
            f"layer_{index}": np.vstack([layer.weights, layer.biases]).astype(np.float16)
            for index, layer in enumerate(self.layers)
        }

    @property
    def depth(self) -> int:
        return (len(self.layers) - 3) // 2

    @property
    def width(self) -> int:
        return len(self.layers[0].biases)

    @property
    def context(self) -> int:
        """The number of steps on either side on which an output depends."""
        return sum(layer.offsets[-1] for layer in self.layers)

    def forward(self, inputs: Floats, gains: Floats | None = None) -> TdnnActivations:
        """Run every layer but the output layer; the last of `outputs` holds the embeddings.

        `gains`, of shape (depth, num_sequences, width), scales each block's residual in training.
        """
        activations = TdnnActivations([], [], [], np.ones(self.depth, np.float32) if gains is None else gains)
        layers = iter(self.layers)

        def apply_layer(values: Floats, relu: bool) -> Floats:
            layer = next(layers)
            activations.inputs.append(layer.splice_inputs(values))
            activations.outputs.append(outputs := layer.compute_outputs(activations.inputs[-1]))
            return np.maximum(outputs, 0, out=outputs) if relu else outputs

        def apply_rms_norm(values: Floats) -> Floats:
            scales = (_compute_mean_product(values, values) + _NORM_EPSILON) ** -0.5
            activations.normalised.append((values * scales, scales))
            return activations.normalised[-1][0]

        residual = apply_layer(inputs, relu=True)
        for gain in activations.gains:
            residual = residual + gain * apply_layer(apply_layer(apply_rms_norm(residual), relu=False), relu=True)
        activations.inputs.append(apply_layer(apply_rms_norm(residual), relu=True))
        return activations

    def compute_embeddings(self, inputs: Floats) -> Floats:
        """Run `forward` in blocks, so that long inputs need little memory."""
        embeddings = np.empty((*inputs.shape[:2], len(self.layers[-1].weights)), np.float32)
        for start in range(0, len(inputs), _BLOCK_STEPS):
            left_context, end = min(start, self.context), start + _BLOCK_STEPS
            outputs = self.forward(inputs[start - left_context : end + self.context]).outputs[-1]
            embeddings[start:end] = outputs[left_context : left_context + _BLOCK_STEPS]
        return embeddings

    def compute_logits(self, embeddings: Floats) -> Floats:
        return self.layers[-1].compute_outputs(embeddings)

    def backward(self, activations: TdnnActivations, logit_gradients: Floats) -> list[Floats]:
        """Return, for each layer, the gradient of the loss with respect to its affine outputs."""
        gradients = {len(self.layers) - 1: logit_gradients}

        def backward_layer(index: int) -> Floats:
            return self.layers[index].compute_input_gradients(gradients[index])

        def backward_relu(index: int, output_gradients: Floats) -> None:
            gradients[index] = output_gradients * (activations.outputs[index] > 0)

        def backward_norm(index: int) -> Floats:
            (values, scales), output_gradients = activations.normalised[index // 2], backward_layer(index)
            return (output_gradients - values * _compute_mean_product(output_gradients, values)) * scales

        embedding_index = len(self.layers) - 2
        backward_relu(embedding_index, backward_layer(embedding_index + 1))
        residual_gradients = backward_norm(embedding_index)
        for index in range(embedding_index - 2, 0, -2):
            backward_relu(index + 1, residual_gradients * activations.gains[index // 2])
            gradients[index] = backward_layer(index + 1)
            residual_gradients += backward_norm(index)
        backward_relu(0, residual_gradients)
        return [gradients[index] for index in range(len(self.layers))]


def _multiply_matrix(values: Floats, matrix: Floats) -> Floats:
    product = values.reshape(-1, values.shape[-1]) @ matrix
    return np.reshape(product, (*values.shape[:-1], matrix.shape[1]))


def _compute_mean_product(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("tsu,tsu->ts", left, right)[..., None] / left.shape[2])
