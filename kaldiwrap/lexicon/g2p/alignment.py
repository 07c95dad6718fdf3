"""Letter-to-phone alignment by expectation maximisation (EM). Each letter emits zero or more phones."""

import numpy as np

from kaldiwrap.formats.ragged_array import Array, RaggedArray, find_run_starts

_NUM_ITERATIONS = 10
_SAMPLE_WORDS = 10_000
_RARE_LETTER_COUNT = 100
_BATCH_CELLS = 100_000
_MAX_PAIRS = 8_388_593  # A prime hash table size. Only scripts with thousands of letters have collisions.
# A prior on chunks of 0, 1 and more phones. Without it, a few letters absorb all phones of a small dictionary.
_LENGTH_WEIGHTS = (0.5, 1.0, 0.1)
_COUNT_FLOOR = 1e-9


def align_letters_to_phones(words: RaggedArray, pronunciations: RaggedArray, max_phones: int) -> Array:
    """Return each letter's number of phones. No word may have more than `max_phones` phones per letter."""
    lattices = _Lattices(words, pronunciations, max_phones)
    is_rare = np.bincount(words.symbols)[words.symbols] < _RARE_LETTER_COUNT
    sample = np.union1d(np.arange(0, len(words), max(1, len(words) // _SAMPLE_WORDS)), words.row_ids[is_rare])
    batches = [lattices.compute_pair_ids(batch) for batch in lattices.split_into_batches(sample)]
    prior = np.array([_LENGTH_WEIGHTS[min(size, 2)] for size in range(max_phones + 1)])[:, None, None]
    # Each letter emits exactly one chunk, so the pair counts serve as probabilities without normalisation.
    weights = np.ones(lattices.pair_count)
    for _ in range(_NUM_ITERATIONS):
        counts = np.full_like(weights, _COUNT_FLOOR)
        for pairs in batches:
            np.add.at(counts, pairs.ravel(), _compute_posteriors(weights[pairs] * prior).ravel())
        weights = counts
    # Integer scores make ties exact, so that a doubled letter is always aligned the same way.
    scores, prior_scores = (np.round(1000 * np.log(array)).astype(np.float32) for array in (weights, prior))
    sizes = np.empty(len(words.symbols), np.int64)
    for batch in lattices.split_into_batches(np.arange(len(words))):
        best_sizes = _find_viterbi_sizes(scores[lattices.compute_pair_ids(batch)] + prior_scores)
        sizes[words.starts[batch] + np.arange(len(best_sizes))[:, None]] = best_sizes
    return sizes


def assign_chunk_ids(phones: Array, max_phones: int) -> Array:
    """Return chunk IDs indexed by `[size, start]`. Equal phone sequences get the same ID."""
    padded = np.append(phones, np.zeros(max_phones + 1, np.int64))
    chunks = np.zeros((max_phones + 1, len(phones) + 1), np.int64)
    for size in range(1, max_phones + 1):
        keys = chunks[size - 1] * (phones.max() + 1) + padded[size - 1 : size + len(phones)]
        chunks[size] = chunks.max() + 1 + np.unique(keys, return_inverse=True)[1]
    return chunks


class _Lattices:
    def __init__(self, words: RaggedArray, pronunciations: RaggedArray, max_phones: int) -> None:
        self._words, self._pronunciations = words, pronunciations
        self._chunks = assign_chunk_ids(pronunciations.symbols, max_phones)
        self._chunk_count = int(self._chunks.max()) + 1
        self.pair_count = min(self._chunk_count * (int(words.symbols.max()) + 1), _MAX_PAIRS)

    def split_into_batches(self, entries: Array) -> list[Array]:
        """Group `entries` into batches with equal letter counts and equal phone counts."""
        letters, phones = self._words.lengths, self._pronunciations.lengths
        shapes = letters * (phones.max() + 1) + phones
        entries = entries[np.argsort(shapes[entries], kind="stable")]
        batches = []
        for group in np.split(entries, find_run_starts(shapes[entries])[1:]):
            step = max(1, _BATCH_CELLS // (letters[group[0]] * phones[group[0]]))
            batches += np.split(group, range(step, len(group), step))
        return batches

    def compute_pair_ids(self, batch: Array) -> Array:
        """Return the IDs of letter-chunk pairs, of shape (num_letters, num_sizes, num_phones + 1, num_entries)."""
        words, pronunciations = self._words, self._pronunciations
        letters = words.symbols[words.starts[batch] + np.arange(words.lengths[batch[0]])[:, None]]
        starts = pronunciations.starts[batch] + np.arange(pronunciations.lengths[batch[0]] + 1)[:, None]
        pairs = letters[:, None, None] * self._chunk_count + self._chunks[:, starts]
        return np.ascontiguousarray(pairs % _MAX_PAIRS if self.pair_count == _MAX_PAIRS else pairs)


def _compute_posteriors(weights: Array) -> Array:
    """Run forward-backward, rescaled at each letter, on arc `weights` shaped as in `compute_pair_ids`."""
    num_letters, num_sizes, num_positions, num_entries = weights.shape
    forward = np.zeros((num_letters + 1, num_positions + num_sizes, num_entries))
    forward[0, 0] = 1
    for letter in range(num_letters):
        for size in range(num_sizes):
            forward[letter + 1, size : size + num_positions] += forward[letter, :num_positions] * weights[letter, size]
        forward[letter + 1] /= forward[letter + 1].sum(axis=0)
    backward = np.zeros((num_positions + num_sizes, num_entries))
    backward[num_positions - 1] = 1
    arcs = np.empty_like(weights)
    for letter in reversed(range(num_letters)):
        for size in range(num_sizes):
            arcs[letter, size] = weights[letter, size] * backward[size : size + num_positions]
        backward[:num_positions] = arcs[letter].sum(axis=0)
        backward /= backward.sum(axis=0)
    arcs *= forward[:-1, None, :num_positions]
    arcs /= np.maximum(arcs.sum(axis=(1, 2), keepdims=True), np.finfo(float).tiny)
    return arcs


def _find_viterbi_sizes(scores: Array) -> Array:
    """Return the chunk sizes on the Viterbi path, of shape (num_letters, num_entries)."""
    num_letters, num_sizes, num_positions, num_entries = scores.shape
    backward = np.full((num_positions + num_sizes, num_entries), -np.inf, np.float32)
    backward[num_positions - 1] = 0
    for letter in reversed(range(num_letters)):
        for size in range(num_sizes):
            scores[letter, size] += backward[size : size + num_positions]
        backward[:num_positions] = scores[letter].max(axis=0)
    best_sizes = np.empty((num_letters, num_entries), np.int64)
    position = np.zeros(num_entries, np.int64)
    for letter in range(num_letters):
        best_sizes[letter] = scores[letter][:, position, np.arange(num_entries)].argmax(axis=0)
        position += best_sizes[letter]
    return best_sizes
