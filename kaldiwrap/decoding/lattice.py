"""Word lattices: the best path, N-best lists, and word posteriors by forward-backward."""

import heapq
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kaldiwrap.formats.binary import Floats, Ints
from kaldiwrap.formats.lattice import LatticeArc


@dataclass(frozen=True)
class DecodingWeights:
    """Acoustic costs are divided by `lm_weight`, and each word adds the insertion penalty `word_penalty`.

    `language_weight` scales the language identity score, which penalises code-switching.
    """

    lm_weight: float = 14
    word_penalty: float = 0.5
    language_weight: float = 2


ENCODER_WEIGHTS = DecodingWeights(16, 1)  # The class's defaults suit a GMM.


class WordHypothesis(NamedTuple):
    """A word id on frames [`start`, `end`). See `Lattice.compute_log_likelihood_ratios`."""

    word: int
    start: int
    end: int
    posterior: float
    log_likelihood_ratio: float = 0.0


class Lattice:
    """Arcs aligned to word boundaries, in topological order from state 0."""

    def __init__(self, arcs: Sequence[LatticeArc]) -> None:
        self.arcs = arcs
        self._final_state = max((arc.target for arc in arcs), default=0)
        self._log_likelihood_ratios: dict[LatticeArc, float] = {}

    def compute_log_likelihood_ratios(self, log_likelihoods: Floats, pdf_of: Ints) -> None:
        """Store, for each word arc, the mean per-frame log-likelihood ratio of the best pdf to the aligned pdf."""
        if not (arcs := [arc for arc in self.arcs if arc.word and arc.transitions]):
            return
        frames, bounds = self._get_frame_indices(arcs)
        aligned_scores = log_likelihoods[frames, pdf_of[_concatenate_transition_ids(arcs)]]
        means = np.add.reduceat(log_likelihoods.max(axis=1)[frames] - aligned_scores, bounds[:-1]) / np.diff(bounds)
        self._log_likelihood_ratios = dict(zip(arcs, means.tolist(), strict=True))

    def restore_skipped_frames(self, frame_counts: Ints) -> Lattice:
        """Undo frame skipping: repeat decoded frame `i` `frame_counts[i]` times."""
        if not (arcs := self.arcs):
            return self
        frames, bounds = self._get_frame_indices(arcs)
        transitions = _concatenate_transition_ids(arcs).repeat(frame_counts[frames]).tobytes()
        ends = (4 * np.concatenate([[0], frame_counts[frames].cumsum()])[bounds]).tolist()
        pairs = zip(arcs, itertools.pairwise(ends), strict=True)
        return self._replace_arcs([LatticeArc(*arc[:5], transitions[start:end]) for arc, (start, end) in pairs])

    def get_frame_transitions(self) -> tuple[Ints, Ints]:
        """Return the frame index and transition id of each frame of each arc, concatenated in arc order."""
        return self._get_frame_indices(self.arcs)[0], _concatenate_transition_ids(self.arcs)

    def add_log_likelihoods(self, deltas: Floats) -> Lattice:
        """Return the lattice with `deltas`, in the order of `get_frame_transitions`, added to its acoustic scores."""
        totals = np.concatenate([[0], deltas.cumsum(dtype=np.float64)])
        pairs = zip(self.arcs, np.diff(totals[self._get_frame_indices(self.arcs)[1]]).tolist(), strict=True)
        new_arcs = [LatticeArc(*arc[:4], arc.acoustic_cost - delta, arc.transitions) for arc, delta in pairs]
        return self._replace_arcs(new_arcs)

    def _replace_arcs(self, new_arcs: Sequence[LatticeArc]) -> Lattice:
        """Return a lattice of `new_arcs`, which inherit the log-likelihood ratios of the corresponding arcs."""
        lattice = Lattice(new_arcs)
        if ratios := self._log_likelihood_ratios:
            pairs = zip(self.arcs, new_arcs, strict=True)
            lattice._log_likelihood_ratios = {new: ratios.get(old, 0) for old, new in pairs}
        return lattice

    def _get_frame_indices(self, arcs: Sequence[LatticeArc]) -> tuple[Ints, Ints]:
        """Return the concatenated frame indices of `arcs`, and the arcs' offsets in them, (len(arcs) + 1,)."""
        starts, lengths = np.array([(self._state_frames[arc.source], len(arc.transitions) // 4) for arc in arcs]).T
        bounds = np.concatenate([[0], lengths.cumsum()])
        return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], lengths), bounds

    def compute_costs(self, weights: DecodingWeights) -> list[float]:
        scale, penalty = 1 / weights.lm_weight, weights.word_penalty
        return [graph + scale * acoustic + (penalty if word else 0) for _, _, word, graph, acoustic, _ in self.arcs]

    def find_best_path(self, costs: Sequence[float]) -> list[LatticeArc]:
        forward_costs = [0.0] + [math.inf] * self._final_state
        backpointers: dict[int, LatticeArc] = {}
        for arc, cost in zip(self.arcs, costs, strict=True):
            if (total := forward_costs[arc[0]] + cost) < forward_costs[arc[1]]:
                forward_costs[arc[1]], backpointers[arc[1]] = total, arc
        path, state = [], self._final_state
        while state in backpointers:
            path.append(backpointers[state])
            state = path[-1].source
        return path[::-1]

    def generate_n_best_paths(self, costs: Sequence[float]) -> Iterator[tuple[float, list[LatticeArc]]]:
        """Lazily yield the N-best list: every (cost, path), in ascending order of cost."""
        backward_costs = [math.inf] * self._final_state + [0.0]
        outgoing: dict[int, list[tuple[LatticeArc, float]]] = defaultdict(list)
        for arc, cost in zip(reversed(self.arcs), reversed(costs), strict=True):
            backward_costs[arc.source] = min(backward_costs[arc.source], cost + backward_costs[arc.target])
            outgoing[arc.source].append((arc, cost))
        tie_breaker = itertools.count()
        queue: list[tuple[float, int, list[LatticeArc]]] = [(backward_costs[0], next(tie_breaker), [])]
        while queue and queue[0][0] < math.inf:
            total, _, path = heapq.heappop(queue)
            while (state := path[-1].target if path else 0) != self._final_state:
                best, *others = sorted(
                    (cost + backward_costs[arc.target] - backward_costs[state], arc) for arc, cost in outgoing[state]
                )
                for extra_cost, arc in others:
                    heapq.heappush(queue, (total + extra_cost, next(tie_breaker), [*path, arc]))
                path.append(best[1])
            yield total, path

    def find_best_words_on_grid(self, grid: Sequence[DecodingWeights]) -> list[tuple[int, ...]]:
        """Compute `find_best_words` for all the weights of `grid` in one Viterbi pass."""
        if not self.arcs:
            return [()] * len(grid)
        arcs = sorted(self.arcs, key=lambda arc: arc.target)
        source, target, word, graph, acoustic = map(np.array, list(zip(*arcs, strict=True))[:5])
        scales, penalties = np.array([(1 / weights.lm_weight, weights.word_penalty) for weights in grid]).T
        totals = graph[:, None] + np.outer(acoustic, scales) + np.outer(word > 0, penalties)
        forward_costs = np.full((self._final_state + 1, len(grid)), np.inf)
        forward_costs[0], backpointers = 0, np.zeros(forward_costs.shape, int)
        states, offsets = np.unique(target, return_index=True)
        for state, (first, last) in zip(states, itertools.pairwise([*offsets, len(arcs)]), strict=True):
            incoming_costs = totals[first:last] + forward_costs[source[first:last]]
            forward_costs[state] = incoming_costs.min(axis=0)
            backpointers[state] = first + incoming_costs.argmin(axis=0)
        reversed_words, current_states, columns = [], np.full(len(grid), self._final_state), np.arange(len(grid))
        while current_states.any():
            arc_indices = backpointers[current_states, columns]
            reversed_words.append(np.where(current_states, word[arc_indices], 0))
            current_states = np.where(current_states, source[arc_indices], 0)
        return [tuple(filter(None, column)) for column in np.transpose(reversed_words[::-1]).tolist()]

    def find_best_words(self, weights: DecodingWeights) -> list[int]:
        return [arc.word for arc in self.find_best_path(self.compute_costs(weights)) if arc.word]

    def find_best_alignment(self, weights: DecodingWeights) -> Ints:
        """Return the best path's transition ids, (num_frames,)."""
        return _concatenate_transition_ids(self.find_best_path(self.compute_costs(weights)))

    def get_word_hypotheses(
        self, weights: DecodingWeights, path: Sequence[LatticeArc] | None = None
    ) -> list[WordHypothesis]:
        """Return the words of `path`, by default the best path.

        A word's posterior is the sum over all arcs that have the same word at its middle frame.
        """
        costs, times = self.compute_costs(weights), self._state_frames
        spans: dict[int, list[tuple[int, int, float]]] = defaultdict(list)
        for arc, posterior in zip(self.arcs, self.compute_posteriors(costs), strict=True):
            spans[arc.word].append((times[arc.source], times[arc.target], posterior))
        hypotheses = []
        for arc in self.find_best_path(costs) if path is None else path:
            if arc.word:
                start, end = times[arc.source], times[arc.target]
                total = sum(weight for first, last, weight in spans[arc.word] if first <= (start + end) // 2 < last)
                ratio = self._log_likelihood_ratios.get(arc, 0.0)
                hypotheses.append(WordHypothesis(arc.word, start, end, min(total, 1.0), ratio))
        return hypotheses

    def compute_total_log_probability(self, costs: Sequence[float]) -> float:
        edges = [(arc.source, arc.target, cost) for arc, cost in zip(self.arcs, costs, strict=True)]
        return self._compute_forward_scores(edges, 0)[-1]

    def compute_posteriors(self, costs: Sequence[float]) -> list[float]:
        edges = [(arc.source, arc.target, cost) for arc, cost in zip(self.arcs, costs, strict=True)]
        forward = self._compute_forward_scores(edges, 0)
        reversed_edges = [(target, source, cost) for source, target, cost in reversed(edges)]
        backward = self._compute_forward_scores(reversed_edges, self._final_state)
        return [math.exp(forward[source] - cost + backward[target] - backward[0]) for source, target, cost in edges]

    def _compute_forward_scores(self, edges: Sequence[tuple[int, int, float]], start_state: int) -> list[float]:
        totals = [-math.inf] * (self._final_state + 1)
        totals[start_state] = 0.0
        for source, target, cost in edges:
            low, high = sorted((totals[target], totals[source] - cost))
            totals[target] = high + math.log1p(math.exp(low - high)) if low > -math.inf else high
        return totals

    @cached_property
    def _state_frames(self) -> list[int]:
        times = [0] * (self._final_state + 1)
        for arc in self.arcs:
            times[arc.target] = times[arc.source] + len(arc.transitions) // 4
        return times


def _concatenate_transition_ids(arcs: Sequence[LatticeArc]) -> Ints:
    return np.frombuffer(b"".join(arc.transitions for arc in arcs), "<i4")
