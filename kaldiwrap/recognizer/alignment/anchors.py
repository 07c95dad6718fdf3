"""Anchor search for long-audio alignment, after Moreno et al. (1998).

The recording is decoded with a biased language model of its transcript. Matching n-grams are anchors, and the
audio between them is aligned chunk by chunk.
"""

import bisect
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kaldiwrap.decoding.lattice import WordHypothesis
from kaldiwrap.formats.binary import Ints
from kaldiwrap.lm.graph import BACKOFF, Arcs, WordGraph

Anchor = tuple[int, int]  # The indices of one word in the hypothesis ("row") and in the reference ("column").

_BACKOFF_COST = 2.5
_FILLER_COST = 3.0
_JUMP_COST = 13.0
_RELIABLE_NGRAM_ORDERS = (6, 3)
_FALLBACK_NGRAM_ORDERS = (2, 1)
_MAX_NGRAM_OCCURRENCES = 40
_MIN_SILENCE_FRAMES = 10
_MARGIN_FRAMES = 30
_MIN_CHUNK_FRAMES = 600
_MAX_GAP_FRAMES = 2000
_MAX_GAP_WORDS = 50


class CutPoint(NamedTuple):
    """The reference words before `word_index` lie before `frame`."""

    frame: int
    word_index: int


def build_bigram_graph(word_ids: Sequence[int], vocabulary_size: int) -> WordGraph:
    """Build a bigram model of the transcript `word_ids`. The id `vocabulary_size` is the filler."""
    counts, bigram_counts = Counter(word_ids), Counter(itertools.pairwise(word_ids))
    states, backoff = np.arange(vocabulary_size), vocabulary_size
    first, second = np.array([*bigram_counts], int).reshape(-1, 2).T
    arcs: list[Arcs] = [
        (first, second, second, [math.log(counts[word] / count) for (word, _), count in bigram_counts.items()]),
        (states, backoff, BACKOFF, _BACKOFF_COST),
        (backoff, states, states, [math.log(len(word_ids) / counts[word]) for word in range(vocabulary_size)]),
        (backoff, backoff, vocabulary_size, _FILLER_COST),
    ]
    return _build_graph(arcs, vocabulary_size, backoff)


def build_linear_graph(word_ids: Ints, vocabulary_size: int) -> WordGraph:
    """Build a graph with a state per transcript position. The filler substitutes or inserts; jumps are costly."""
    sources, jump_state = np.arange(len(word_ids)), len(word_ids) + 1
    states = np.arange(jump_state)
    arcs: list[Arcs] = [
        (sources, sources + 1, word_ids, 0.0),
        (sources, sources + 1, vocabulary_size, _FILLER_COST),
        (states, states, vocabulary_size, _FILLER_COST),
        (states, jump_state, BACKOFF, _JUMP_COST),
        (jump_state, sources + 1, word_ids, 0.0),
        (jump_state, jump_state, vocabulary_size, 0.0),
    ]
    return _build_graph(arcs, vocabulary_size, jump_state)


def _build_graph(arcs: list[Arcs], vocabulary_size: int, start_state: int) -> WordGraph:
    return WordGraph.from_arcs([*map(str, range(vocabulary_size + 1))], arcs, np.zeros(start_state + 1), start_state)


def find_anchors(hypotheses: Sequence[WordHypothesis], reference: Sequence[int], num_frames: int) -> list[Anchor]:
    """Match words of `hypotheses` and `reference` monotonically, longest n-grams first."""
    word_ids = [hypothesis.word for hypothesis in hypotheses]
    starts = [*(hypothesis.start for hypothesis in hypotheses), num_frames]
    anchors = [(-1, -1), (len(word_ids), len(reference))]
    for order in (*_RELIABLE_NGRAM_ORDERS, *_FALLBACK_NGRAM_ORDERS):
        for (before, first), (after, last) in list(itertools.pairwise(anchors)):
            gap_frames = starts[after] - (hypotheses[before].end if before >= 0 else 0)
            if order in _RELIABLE_NGRAM_ORDERS or gap_frames > _MAX_GAP_FRAMES or last - first > _MAX_GAP_WORDS:
                matches = _match_ngrams(word_ids[before + 1 : after], reference[first + 1 : last], order)
                anchors += ((before + 1 + row, first + 1 + column) for row, column in matches)
        anchors.sort()
    return anchors[1:-1]


def find_cut_points(
    hypotheses: Sequence[WordHypothesis], anchors: Sequence[Anchor], end: CutPoint, can_cut: Callable[[int], bool]
) -> list[CutPoint]:
    """Choose cuts from the start to `end`: in silences between anchors, and on both sides of each wide gap."""
    matched = set(anchors)
    candidates: list[tuple[CutPoint, bool]] = []
    for index, word_index in anchors:
        start, stop = hypotheses[index].start, hypotheses[index].end
        previous = hypotheses[index - 1].end if index else 0
        following = hypotheses[index + 1].start if index + 1 < len(hypotheses) else end.frame
        is_silence = (index - 1, word_index - 1) in matched and start - previous >= _MIN_SILENCE_FRAMES
        candidates.append((CutPoint(max(start - _MARGIN_FRAMES, (previous + start) // 2), word_index), is_silence))
        candidates.append((CutPoint(min(stop + _MARGIN_FRAMES, (stop + following) // 2), word_index + 1), False))
    candidates = [candidate for candidate in candidates if can_cut(candidate[0].word_index)]
    cuts = [CutPoint(0, 0)]
    for (cut, is_silence), (next_cut, _) in itertools.pairwise([*candidates, (end, False)]):
        last = cuts[-1]
        gap_frames, gap_words = next_cut.frame - last.frame, next_cut.word_index - last.word_index
        is_required = gap_frames > _MAX_GAP_FRAMES or gap_words > _MAX_GAP_WORDS
        is_preferred = is_silence and cut.frame - last.frame >= _MIN_CHUNK_FRAMES
        if last.frame < cut.frame < end.frame and (is_required or is_preferred):
            cuts.append(cut)
    return [*cuts, end]


def _match_ngrams(hypothesis: Sequence[int], reference: Sequence[int], order: int) -> Iterator[Anchor]:
    occurrences: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for column in range(len(reference) - order + 1):
        occurrences[tuple(reference[column : column + order])].append(column)
    starts: list[Anchor] = []
    for row in range(len(hypothesis) - order + 1):
        # Of a frequent n-gram, only the occurrences nearest the diagonal count, so that the work stays linear.
        columns = occurrences.get(tuple(hypothesis[row : row + order]), [])
        first = max(0, bisect.bisect(columns, row * len(reference) / len(hypothesis)) - _MAX_NGRAM_OCCURRENCES // 2)
        starts += ((row, column) for column in reversed(columns[first : first + _MAX_NGRAM_OCCURRENCES]))
    chain = _find_increasing_subsequence(starts)
    for (row, column), (next_row, next_column) in itertools.pairwise([*chain, (len(hypothesis), len(reference))]):
        for step in range(min(order, next_row - row, next_column - column)):
            yield row + step, column + step


def _find_increasing_subsequence(pairs: Sequence[Anchor]) -> list[Anchor]:
    """Find the longest subsequence increasing in both indices. `pairs` are sorted by row, then descending column."""
    tail_columns: list[int] = []
    tail_indices: list[int] = []
    predecessors = []
    for index, (_, column) in enumerate(pairs):
        length = bisect.bisect_left(tail_columns, column)
        predecessors.append(tail_indices[length - 1] if length else -1)
        if tail_columns[length : length + 1] != [column]:
            tail_columns[length : length + 1], tail_indices[length : length + 1] = [column], [index]
    chain, index = [], tail_indices[-1] if tail_indices else -1
    while index >= 0:
        chain.append(pairs[index])
        index = predecessors[index]
    return chain[::-1]
