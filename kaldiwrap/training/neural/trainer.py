"""The neural trainer: LF-MMI with cross-entropy regularisation, by natural-gradient descent."""

import math
from dataclasses import replace

import numpy as np

from kaldiwrap.acoustic.head import EncoderHead
from kaldiwrap.features.encoder.whisper import SUBSAMPLING
from kaldiwrap.formats.binary import Floats
from kaldiwrap.nnet.feed_forward import compute_cross_entropy_gradients, initialise_weights
from kaldiwrap.nnet.lf_mmi import DenominatorGraph, count_bigrams
from kaldiwrap.nnet.optimiser import NaturalGradient
from kaldiwrap.nnet.tdnn import Tdnn
from kaldiwrap.runtime.jobs import parallel_map
from kaldiwrap.training.neural.examples import CHUNK_STEPS, TrainingExamples

# A batch always has the same shards, so the job count cannot change the result.
_NUM_SHARDS = 2
_SHARD_CHUNKS = 12
_SHARD_STEPS = _SHARD_CHUNKS * CHUNK_STEPS
BATCH_STEPS = _NUM_SHARDS * _SHARD_STEPS
_CROSS_ENTROPY_WEIGHT = 0.11  # Keeps the states where the GMM aligned them.
_EMBEDDING_DIM = 128  # Small, because the layer above it has an output for every pdf.
_PRIOR_SMOOTHING_FRAMES = 5
_STATISTICS_CHUNKS = 400
_MIN_DEVIATION = 1e-3
_COVARIANCE_SMOOTHING = 0.05  # Added to the eigenvalues, as a fraction of their mean.

# Feature augmentation, which `augmentation_scale` multiplies. Deviations are those of standardised inputs.
_NOISE_DEVIATION = 0.5
_OFFSET_DEVIATION = 0.5  # Constant over a chunk, as a change of speaker or channel would be.
_CHANNEL_DROPOUT = 0.15
_TIME_MASK_FRACTION = 0.1
_MAX_LOG_TEMPO = 0.3
_GAIN_DEVIATION = 0.3  # Of each unit of a residual block, constant over a chunk.
_NOISE_TABLE_SIZE = 1 << 22


def initialise_head(examples: TrainingExamples, width: int, depth: int) -> EncoderHead:
    """Return a head that gives every pdf its prior."""
    random, counts = np.random.default_rng(0), examples.pdf_counts
    *shapes, output_shape = Tdnn.get_weight_shapes(examples.feature_dim, width, depth, _EMBEDDING_DIM, len(counts))
    weights, biases = initialise_weights(shapes, random)
    log_prior = np.log((counts + _PRIOR_SMOOTHING_FRAMES) / counts.sum()).astype(np.float32)
    tdnn = Tdnn.from_weights([*weights, np.zeros(output_shape, np.float32)], [*biases, log_prior.copy()])
    features, _ = examples.draw_chunks(random, _STATISTICS_CHUNKS)
    mean, deviation = features.mean(axis=(0, 1)), features.std(axis=(0, 1)).clip(min=_MIN_DEVIATION)
    identity = np.eye(_EMBEDDING_DIM, dtype=np.float32)
    return EncoderHead(tdnn, mean, deviation, log_prior, np.zeros(_EMBEDDING_DIM, np.float32), identity)


def estimate_embedding_statistics(head: EncoderHead, examples: TrainingExamples) -> EncoderHead:
    """Return `head` with the mean of its embeddings, and their inverse covariance within a pdf."""
    features, nearby_pdfs = examples.draw_chunks(np.random.default_rng(0), _STATISTICS_CHUNKS)
    embeddings = head.tdnn.forward(head.standardise_inputs(features)).outputs[-1].reshape(-1, head.embedding_dim)
    pdfs = nearby_pdfs[..., nearby_pdfs.shape[2] // 2].ravel()
    sums = np.zeros((head.num_pdfs, head.embedding_dim))
    np.add.at(sums, pdfs, embeddings)
    covariance = np.cov(embeddings - sums[pdfs] / np.bincount(pdfs)[pdfs, None], rowvar=False)
    smoothing = _COVARIANCE_SMOOTHING * covariance.diagonal().mean() + _MIN_DEVIATION
    precision = np.linalg.inv(covariance + smoothing * np.eye(head.embedding_dim)).astype(np.float32)
    return replace(head, embedding_mean=embeddings.mean(axis=0), embedding_precision=precision)


class HeadTrainer:
    """Updates the weights of `head` in place."""

    def __init__(self, head: EncoderHead, examples: TrainingExamples, augmentation_scale: float, seed: int) -> None:
        self._head, self._examples, self._scale = head, examples, augmentation_scale
        random = np.random.default_rng(seed)
        self._noise_table = random.standard_normal(_NOISE_TABLE_SIZE, np.float32)
        self._shard_generators = random.spawn(_NUM_SHARDS)
        counts = count_bigrams(examples.read_pdf_blocks(), head.num_pdfs, SUBSAMPLING)
        self._denominator = DenominatorGraph.from_counts(counts, np.exp(head.log_prior))
        layers = head.tdnn.layers
        self._optimisers = [
            NaturalGradient(layer.weights, layer.biases, diagonal_output=layer is layers[-1]) for layer in layers
        ]

    def train_batch(self, learning_rate: float) -> None:
        inputs, gradients = zip(*parallel_map(self._compute_gradients, self._shard_generators), strict=True)

        def update_layer(index: int) -> None:
            self._optimisers[index].step(
                [shard[index].reshape(_SHARD_STEPS, -1) for shard in inputs],
                [shard[index].reshape(_SHARD_STEPS, -1) for shard in gradients],
                learning_rate,
            )

        parallel_map(update_layer, range(len(self._optimisers)))

    def _compute_gradients(self, random: np.random.Generator) -> tuple[list[Floats], list[Floats]]:
        """Return each layer's inputs, and the gradients with respect to its outputs, for a new shard."""
        head, tdnn = self._head, self._head.tdnn
        features, nearby_pdfs = self._examples.draw_chunks(random, _SHARD_CHUNKS, self._scale * _MAX_LOG_TEMPO)
        gains = 1 + self._draw_noise(random, (tdnn.depth, _SHARD_CHUNKS, tdnn.width), _GAIN_DEVIATION)
        activations = tdnn.forward(self._augment_inputs(head.standardise_inputs(features), random), gains)
        logits, pdfs = tdnn.compute_logits(activations.outputs[-1]), nearby_pdfs[..., nearby_pdfs.shape[2] // 2].ravel()
        gradients = compute_cross_entropy_gradients(logits.reshape(_SHARD_STEPS, -1), pdfs).reshape(logits.shape)
        gradients *= _CROSS_ENTROPY_WEIGHT
        logits -= head.log_prior
        gradients += self._denominator.compute_gradients(logits, nearby_pdfs)
        return activations.inputs, tdnn.backward(activations, gradients)

    def _augment_inputs(self, inputs: Floats, random: np.random.Generator) -> Floats:
        inputs += self._draw_noise(random, inputs.shape[1:], _OFFSET_DEVIATION)
        inputs += self._draw_noise(random, inputs.shape, _NOISE_DEVIATION)
        dropout = self._scale * _CHANNEL_DROPOUT
        inputs *= (random.random(inputs.shape[1:]) >= dropout) / np.float32(1 - dropout)
        is_unmasked = random.random((CHUNK_STEPS + 1, _SHARD_CHUNKS, 1)) >= self._scale * _TIME_MASK_FRACTION / 2
        inputs *= is_unmasked[1:] & is_unmasked[:-1]  # Steps are masked in pairs.
        return inputs

    def _draw_noise(self, random: np.random.Generator, shape: tuple[int, ...], deviation: float) -> Floats:
        """Slice a table, since drawing each number would take as long as the first layer."""
        size = math.prod(shape)
        start = random.integers(_NOISE_TABLE_SIZE - size)
        return self._scale * deviation * self._noise_table[start : start + size].reshape(shape)
