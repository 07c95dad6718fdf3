"""The TDNN over the GMM's own features, which models of format 1 may hold beside their GMM."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kaldiwrap.formats.binary import Floats, Ints
from kaldiwrap.formats.npz import Arrays, load_arrays, require_valid
from kaldiwrap.nnet.tdnn import Tdnn

TDNN_FILE = "network.npz"
STRIDE = 3  # Frames per step.
INPUT_OFFSETS = (-2, -1, 0, 1, 2)
_FILE_KIND = "time-delay network for speech"


@dataclass(frozen=True)
class TdnnScorer:
    tdnn: Tdnn
    input_mean: Floats
    input_deviation: Floats
    log_prior: Floats

    @classmethod
    def load(cls, path: Path, feature_dim: int, num_pdfs: int) -> TdnnScorer:
        def build_scorer(arrays: Arrays) -> TdnnScorer:
            mean, deviation, log_prior = (
                arrays[name].astype(np.float32) for name in ("mean", "deviation", "log_prior")
            )
            require_valid(mean.shape == deviation.shape == (feature_dim,) and log_prior.shape == (num_pdfs,))
            require_valid((deviation > 0).all())
            return cls(Tdnn.from_arrays(arrays, feature_dim, num_pdfs, INPUT_OFFSETS), mean, deviation, log_prior)

        return load_arrays(path, _FILE_KIND, build_scorer)

    @property
    def num_pdfs(self) -> int:
        return len(self.log_prior)

    def compute_log_likelihoods(self, features: Floats, frame_indices: Ints | None = None) -> Floats:
        padded = np.concatenate([features, features[-1:].repeat(-len(features) % STRIDE, axis=0)])
        steps = ((padded - self.input_mean) / self.input_deviation).reshape(-1, STRIDE, features.shape[1])
        embeddings = self.tdnn.compute_embeddings(steps)
        rows = slice(len(features)) if frame_indices is None else frame_indices
        return self.tdnn.compute_logits(embeddings.reshape(-1, embeddings.shape[2])[rows]) - self.log_prior
