"""N-gram smoothing: modified Kneser-Ney, Witten-Bell, and Good-Turing with Katz back-off."""

import numpy as np

from kaldiwrap.lm.model import MIN_PROBABILITY, NgramModel
from kaldiwrap.lm.symbols import BOS, EOS
from kaldiwrap.lm.trie import ROOT, Float64Array, Indices, NgramTrie

_KATZ_MAX_COUNT = 5  # larger counts are considered reliable
_KATZ_MIN_DISCOUNT = 0.01


def estimate_kneser_ney(symbols: list[str], trie: NgramTrie, counts: Indices) -> NgramModel:
    """Apply interpolated modified Kneser-Ney smoothing, with three discounts per order (Chen and Goodman)."""
    # Lower orders use continuation counts, except for n-grams that start a sentence.
    continuations = np.bincount(trie.suffix, minlength=len(trie)).astype(np.int32)
    counts = np.where(continuations > 0, continuations, counts)
    model = _estimate_unigrams(symbols, trie, counts)
    for order, level in enumerate(trie.levels[2:], 2):
        discount = _estimate_absolute_discounts(counts[level])[counts[level].clip(max=3)]
        _interpolate_level(model, order, counts[level] - discount, trie.sum_by_history(order, discount))
    return model


def estimate_witten_bell(symbols: list[str], trie: NgramTrie, counts: Indices) -> NgramModel:
    """Apply interpolated Witten-Bell smoothing: a history's back-off count is its number of distinct successors."""
    model = _estimate_unigrams(symbols, trie, counts)
    for order, level in enumerate(trie.levels[2:], 2):
        _interpolate_level(model, order, counts[level].astype(float), trie.sum_by_history(order, counts[level] > 0))
    return model


def estimate_good_turing(symbols: list[str], trie: NgramTrie, counts: Indices) -> NgramModel:
    """Apply Good-Turing discounting with Katz back-off."""
    model = _estimate_unigrams(symbols, trie, counts)
    for order, level in enumerate(trie.levels[2:], 2):
        discount = _estimate_katz_discounts(counts[level])[counts[level].clip(max=_KATZ_MAX_COUNT + 1)]
        total = trie.sum_by_history(order, counts[level])
        model.probability[level] = (counts[level] - discount) / trie.gather_by_history(order, total)
        model.fit_backoff(order)
    return model


SMOOTHING_METHODS = {
    "kneser-ney": estimate_kneser_ney,
    "witten-bell": estimate_witten_bell,
    "good-turing": estimate_good_turing,
}


def _estimate_unigrams(symbols: list[str], trie: NgramTrie, counts: Indices) -> NgramModel:
    """Estimate the unigrams. Unseen words divide the singleton count (Good-Turing), up to 1 each."""
    unigrams = counts[EOS + 1 : trie.ends[1]].astype(float)
    if unseen_count := np.count_nonzero(unigrams == 0):
        unigrams[unigrams == 0] = min(1.0, max(1, int(np.count_nonzero(unigrams == 1))) / int(unseen_count))
    probability = np.empty(len(trie))
    probability[ROOT], probability[BOS + 1] = 1, MIN_PROBABILITY
    probability[EOS + 1 : trie.ends[1]] = unigrams / unigrams.sum()
    return NgramModel(symbols, trie, probability, np.ones(len(trie)))


def _interpolate_level(model: NgramModel, order: int, counts: Float64Array, backoff_counts: Float64Array) -> None:
    """Set the n-grams of `order` from their `counts` (num_ngrams,) and the `backoff_counts` (num_histories,)."""
    trie = model.trie
    total = trie.sum_by_history(order, counts) + backoff_counts
    counts += trie.gather_by_history(order, backoff_counts) * model.compute_lower_order(order)
    np.divide(counts, trie.gather_by_history(order, total), out=model.probability[trie.levels[order]])
    np.divide(backoff_counts, total, out=model.backoff[trie.levels[order - 1]], where=total > 0)


def _compute_counts_of_counts(counts: Indices, max_count: int) -> Float64Array:
    return np.bincount(counts[counts <= max_count], minlength=max_count + 1).astype(float)


def _estimate_absolute_discounts(counts: Indices) -> Float64Array:
    """Return the discounts for counts 0, 1, 2 and 3+."""
    n = _compute_counts_of_counts(counts, 4)
    count = np.arange(1, 4)
    with np.errstate(divide="ignore", invalid="ignore"):
        discounts = count - (count + 1) * n[1] / (n[1] + 2 * n[2]) * n[2:] / n[1:-1]
    return _replace_degenerate_discounts(discounts)


def _estimate_katz_discounts(counts: Indices) -> Float64Array:
    """Return the discounts for counts 0 to _KATZ_MAX_COUNT, and one for all larger counts."""
    n = _compute_counts_of_counts(counts, _KATZ_MAX_COUNT + 1)
    count = np.arange(1, _KATZ_MAX_COUNT + 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        cutoff_ratio = (_KATZ_MAX_COUNT + 1) * n[-1] / n[1]
        discounts = (count - (count + 1) * n[2:] / n[1:-1]) / (1 - cutoff_ratio)
    return np.append(_replace_degenerate_discounts(discounts), [_KATZ_MIN_DISCOUNT])


def _replace_degenerate_discounts(discounts: Float64Array) -> Float64Array:
    """Replace discounts near 0 or the full count, which sparse data causes, with the previous valid one, or 0.7."""
    valid = [0.0]
    for count, discount in enumerate(discounts.tolist(), 1):
        valid.append(discount if 0.05 < discount < count - 0.01 else valid[-1] or 0.7)
    return np.array(valid)
