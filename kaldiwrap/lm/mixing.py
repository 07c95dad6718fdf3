"""Linear interpolation of n-gram models into one."""

from collections.abc import Iterable, Sequence

import numpy as np

from kaldiwrap.errors import InputError
from kaldiwrap.lm.evaluation import compute_token_probabilities
from kaldiwrap.lm.model import NgramModel
from kaldiwrap.lm.symbols import EOS, build_symbol_table, encode_text, get_symbol_ids, join_into_blocks
from kaldiwrap.lm.trie import ROOT, Float64Array, merge_tries

_MAX_EM_ITERATIONS = 500
_MIN_WEIGHT = 1e-4  # keeps every model's words possible


def normalize_weights(weights: Sequence[float], model_count: int) -> Float64Array:
    """Check that there are `model_count` positive `weights`, and scale them to sum to one."""
    values = np.array(weights, np.float64)
    if len(values) != model_count or not model_count:
        raise InputError(f"there are {model_count} models but {len(values)} weights; give one for each")
    if not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"weights must be above 0, not {', '.join(map(str, weights))}")
    values /= values.sum()
    return values


def interpolate(models: Sequence[NgramModel], weights: Sequence[float]) -> NgramModel:
    """Merge `models` into one back-off model over the union of their n-grams. Orders and vocabularies may differ."""
    mixture = normalize_weights(weights, len(models))
    symbols = build_symbol_table(word for model in models for word in model.words)
    word_maps = [get_symbol_ids(symbols, model.symbols) for model in models]
    trie, _ = merge_tries([model.trie for model in models], word_maps, len(symbols))
    mixed = NgramModel(symbols, trie, np.zeros(len(trie)), np.ones(len(trie)))
    mixed.probability[ROOT] = 1
    for model, weight in zip(models, mixture, strict=True):
        word_map = get_symbol_ids(model.symbols, symbols)
        matched = np.full(len(trie), ROOT, np.int32)
        for level in trie.levels[1:]:
            probability, matched[level] = model.predict_words(matched[trie.history[level]], word_map[trie.word[level]])
            mixed.probability[level] += weight * probability
    for order in range(2, trie.order + 1):
        mixed.fit_backoff(order)
    return mixed


def fit_weights(models: Sequence[NgramModel], held_out: Iterable[Sequence[str]]) -> list[float]:
    """Estimate the interpolation weights that maximise the likelihood of `held_out`, by EM."""
    symbols, stream = encode_text(join_into_blocks(held_out))
    likelihoods = np.array([compute_token_probabilities(model, symbols, stream) for model in models])
    in_vocabulary = likelihoods.any(axis=0)
    if (stream[in_vocabulary] == EOS).all():
        raise InputError("every word of the held-out text is OOV for the models; check the language and the case")
    likelihoods = likelihoods[:, in_vocabulary]
    weights = np.full(len(models), 1 / len(models))
    for _ in range(_MAX_EM_ITERATIONS):
        previous, weights = weights, weights * (likelihoods @ (1 / (weights @ likelihoods))) / likelihoods.shape[1]
        if np.abs(weights - previous).max() < 1e-6:
            break
    return [float(weight) for weight in normalize_weights(weights.clip(min=_MIN_WEIGHT).tolist(), len(models))]
