"""Deterministic vector quantisation codebooks, by LBG binary splitting (Linde, Buzo and Gray) and k-means."""

import numpy as np

from kaldiwrap.formats.binary import Floats, Ints

_NUM_SPLIT_ITERATIONS = 3
_NUM_KMEANS_ITERATIONS = 3
_VECTORS_PER_CODEWORD = 64
_MIN_SAMPLE_VECTORS = 20_000
_MAX_DISTANCES = 1 << 30  # Above this, k-means is skipped and vectors stay within their parent cell.
_TILE_DISTANCES = 1 << 18


def grow_codebook(vectors: Floats, size: int) -> Floats:
    """Cluster `vectors` (num_vectors, dim) into centroids (size, dim). `size` is a power of two."""
    centroids: Floats = vectors.mean(axis=0, keepdims=True)
    sample = vectors[:0]
    cells: Ints = np.empty(0, np.intp)
    while len(centroids) < size:
        sample_size = min(len(vectors), max(_MIN_SAMPLE_VECTORS, 2 * len(centroids) * _VECTORS_PER_CODEWORD))
        if len(sample) < sample_size and sample_size * len(centroids) <= 8 * _MAX_DISTANCES:  # A single pass.
            sample = vectors[np.arange(sample_size) * len(vectors) // sample_size]
            cells = find_nearest_centroids(sample, centroids)
        centroids, cells = _split_cells(sample, centroids, cells)
        for _ in range(_NUM_KMEANS_ITERATIONS if len(sample) * len(centroids) <= _MAX_DISTANCES else 0):
            cells = find_nearest_centroids(sample, centroids)
            centroids = compute_cell_means(sample, cells, centroids)
    return centroids


def find_nearest_centroids(vectors: Floats, centroids: Floats) -> Ints:
    """Return a centroid index for each vector, shape (num_vectors,)."""
    coefficients = np.vstack([centroids.T, -0.5 * (centroids**2).sum(axis=1)]).astype(np.float32)
    extended = np.hstack([vectors, np.ones((len(vectors), 1))], dtype=np.float32)
    tile_rows = max(16, _TILE_DISTANCES // len(centroids))
    tiles = np.split(extended, range(tile_rows, len(vectors), tile_rows))
    return np.concatenate([(tile @ coefficients).argmax(axis=1) for tile in tiles])


def compute_cell_means(vectors: Floats, cells: Ints, defaults: Floats) -> Floats:
    counts = np.bincount(cells, minlength=len(defaults))[:, None]
    sums = np.stack([np.bincount(cells, column, len(defaults)) for column in vectors.T], axis=1)
    return np.where(counts > 0, sums / np.maximum(counts, 1), defaults).astype(np.float32)


def _split_cells(vectors: Floats, centroids: Floats, cells: Ints) -> tuple[Floats, Ints]:
    """Split each cell along its dimension of highest variance, and refine the halves by 2-means."""
    offsets = vectors - centroids[cells]
    split_dims = compute_cell_means(offsets**2, cells, np.zeros_like(centroids)).argmax(axis=1)
    halves = 2 * cells + (offsets[np.arange(len(vectors)), split_dims[cells]] > 0)
    children = compute_cell_means(vectors, halves, centroids.repeat(2, axis=0))
    for _ in range(_NUM_SPLIT_ITERATIONS):
        normals, midpoints = children[1::2] - children[::2], (children[1::2] + children[::2]) / 2
        halves = 2 * cells + (np.einsum("nd,nd->n", vectors - midpoints[cells], normals[cells]) > 0)
        children = compute_cell_means(vectors, halves, children)
    return children, halves
