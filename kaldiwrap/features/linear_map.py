"""Channel compensation by a linear map from degraded to clean features, estimated on parallel (stereo) data."""

from collections.abc import Iterable

import numpy as np

from kaldiwrap.formats.binary import Floats

_RIDGE = 1e-5


def estimate_linear_map(pairs: Iterable[tuple[Floats, Floats]]) -> Floats:
    """Estimate `M` (clean_dim, degraded_dim) with `degraded @ M.T ≈ clean`, from frame-aligned `pairs`.

    Least squares shrinks its predictions towards the mean, where the acoustic model has low density,
    so the regression is minimally rescaled to match the covariance of the clean frames.
    """
    products, input_dim = np.zeros(()), 0
    for degraded, clean in pairs:
        stacked, input_dim = np.hstack([degraded, clean], dtype=np.float64), degraded.shape[1]
        products = products + stacked.T @ stacked
    inputs, cross = products[:input_dim, :input_dim], products[:input_dim, input_dim:]
    regression = np.linalg.solve(inputs + _RIDGE * np.trace(inputs) / input_dim * np.eye(input_dim), cross).T
    target_cholesky = np.linalg.cholesky(products[input_dim:, input_dim:])
    whitened = np.linalg.solve(target_cholesky, regression)
    eigenvalues, eigenvectors = np.linalg.eigh(whitened @ inputs @ whitened.T)
    rescaling = eigenvectors / np.sqrt(np.maximum(eigenvalues, _RIDGE)) @ eigenvectors.T
    return np.asarray(target_cholesky @ rescaling @ whitened, np.float32)
