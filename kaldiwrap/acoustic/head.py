"""The head: a small TDNN that maps a pretrained encoder's outputs to the pdfs of the GMM's tree.

Its hidden layers run once for each recording, and give embeddings. Its output layer is the `AcousticScorer`.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kaldiwrap.formats.binary import Floats, Ints
from kaldiwrap.formats.npz import Arrays, load_arrays, require_valid, save_arrays
from kaldiwrap.nnet.tdnn import Tdnn

HEAD_FILE = "head.npz"
_FILE_KIND = "head for a speech encoder"
_PRIOR_SCALE = 0.7
# Spreads the scores about as widely as a GMM's, so that both take the same LM weights and margins.
_SCORE_SCALE = 4.0
_MAX_MAGNITUDE = 65504  # The range of float16, in which the layers are stored.


@dataclass(frozen=True)
class EncoderHead:
    """`embedding_mean` and `embedding_precision`, the inverse covariance within a pdf, serve adaptation."""

    tdnn: Tdnn
    input_mean: Floats
    input_deviation: Floats
    log_prior: Floats
    embedding_mean: Floats
    embedding_precision: Floats

    @classmethod
    def load(cls, path: Path, input_dim: int, num_pdfs: int) -> EncoderHead:
        def build_head(arrays: Arrays) -> EncoderHead:
            require_valid(all(np.abs(array).max(initial=0) <= _MAX_MAGNITUDE for array in arrays.values()))
            tdnn = Tdnn.from_arrays(arrays, input_dim, num_pdfs)
            embedding_dim = len(tdnn.layers[-1].weights)
            shapes = {
                "input_mean": (input_dim,),
                "input_deviation": (input_dim,),
                "log_prior": (num_pdfs,),
                "embedding_mean": (embedding_dim,),
                "embedding_precision": (embedding_dim, embedding_dim),
            }
            require_valid(all(arrays[name].shape == shape for name, shape in shapes.items()))
            require_valid(arrays["input_deviation"].min() >= 1 / _MAX_MAGNITUDE)
            return cls(tdnn, **{name: arrays[name].astype(np.float32) for name in shapes})

        return load_arrays(path, _FILE_KIND, build_head)

    def save(self, path: Path) -> None:
        statistics = {name: value for name, value in vars(self).items() if name != "tdnn"}
        save_arrays(path, _FILE_KIND, self.tdnn.to_arrays() | statistics)

    @property
    def num_pdfs(self) -> int:
        return len(self.log_prior)

    @property
    def embedding_dim(self) -> int:
        return len(self.embedding_mean)

    def standardise_inputs(self, encoder_outputs: Floats) -> Floats:
        return (encoder_outputs - self.input_mean) / self.input_deviation

    def compute_embeddings(self, encoder_outputs: Floats) -> Floats:
        """Map shape (num_frames, input_dim) to (num_frames, embedding_dim)."""
        return self.tdnn.compute_embeddings(self.standardise_inputs(encoder_outputs)[:, None])[:, 0]

    def compute_log_likelihoods(self, features: Floats, frame_indices: Ints | None = None) -> Floats:
        """Map embeddings (num_frames, embedding_dim) to scaled log-likelihoods (num_frames, num_pdfs)."""
        scores = self.tdnn.compute_logits(features if frame_indices is None else features[frame_indices])
        scores -= _PRIOR_SCALE * self.log_prior
        scores *= _SCORE_SCALE
        return scores

    def add_to_output_layer(self, weights: Floats, biases: Floats) -> EncoderHead:
        *hidden_layers, output = self.tdnn.layers
        output = output._replace(weights=output.weights + weights, biases=output.biases + biases)
        return replace(self, tdnn=Tdnn([*hidden_layers, output]))
