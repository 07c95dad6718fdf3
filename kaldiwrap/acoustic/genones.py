"""Genones (Digalakis, Monaco and Murveit, 1996): clusters of pdfs with similar weights share a codebook."""

import heapq
import itertools
from collections.abc import Iterator

import numpy as np

from kaldiwrap.formats.binary import Floats, Ints


def cluster_pdfs(pdf_to_codebook: Ints, occupancies: Floats, num_genones: int) -> Ints:
    """Return each pdf's genone, by greedy agglomerative clustering within each codebook.

    A merge costs the increase in the entropy of the `occupancies` (num_pdfs, codebook_size), weighted by count.
    """
    pdf_groups = (np.flatnonzero(pdf_to_codebook == codebook) for codebook in range(pdf_to_codebook.max() + 1))
    merges = heapq.merge(*(_generate_merges(pdfs, occupancies[pdfs].astype(np.float64)) for pdfs in pdf_groups))
    cluster_ids = np.arange(len(pdf_to_codebook))
    for _, target, source in itertools.islice(merges, max(0, len(cluster_ids) - num_genones)):
        cluster_ids[cluster_ids == source] = target
    return np.unique(cluster_ids, return_inverse=True)[1]


def _generate_merges(pdfs: Ints, counts: Floats) -> Iterator[tuple[float, int, int]]:
    entropies, costs = _compute_weighted_entropy(counts), np.full((len(pdfs), len(pdfs)), np.inf)

    def update_costs(index: int, others: Ints) -> None:
        increase = _compute_weighted_entropy(counts[others] + counts[index]) - entropies[others] - entropies[index]
        costs[index, others] = costs[others, index] = increase

    for index in range(len(pdfs)):
        update_costs(index, np.arange(index))
    remaining = np.arange(len(pdfs))
    while len(remaining) > 1:
        target, source = divmod(int(costs.argmin()), len(pdfs))
        yield float(costs[target, source]), int(pdfs[target]), int(pdfs[source])
        counts[target] += counts[source]
        entropies[target] = _compute_weighted_entropy(counts[target])
        costs[source] = costs[:, source] = np.inf
        remaining = remaining[remaining != source]
        update_costs(target, remaining[remaining != target])


def _compute_weighted_entropy(counts: Floats) -> Floats:
    """Return the entropy of each normalised row of `counts`, times the row's total."""
    totals = counts.sum(axis=-1)
    entropy: Floats = totals * np.log(totals + 1e-30) - (counts * np.log(counts + 1e-30)).sum(axis=-1)
    return entropy
