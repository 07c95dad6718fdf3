"""Spoken language ID: N-best rescoring with the identity score of Weng et al. (1997), and a speaker prior."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from kaldiwrap.decoding.lattice import DecodingWeights, Lattice, WordHypothesis
from kaldiwrap.formats.lattice import LatticeArc

N_BEST = 50
_MAX_PRIOR_COST = 6.0  # Clear speech in a new language can always outweigh the speaker's prior.
_PRIOR_WORD_COUNT = 2  # Additive smoothing of the prior.


class LanguageHypothesis(NamedTuple):
    """The best hypothesis whose majority language is `language`, which is None for no words."""

    cost: float
    language: str | None
    words: list[WordHypothesis]


def compute_identity_score(languages: Sequence[str]) -> float:
    """Return the fraction of words that are in the majority language."""
    return max(Counter(languages).values()) / len(languages) if languages else 1.0


def compute_switching_penalty(languages: Sequence[str], weights: DecodingWeights) -> float:
    return weights.language_weight * (1 - compute_identity_score(languages))


def find_best_rescored_path(
    lattice: Lattice, weights: DecodingWeights, language_of: Mapping[int, str]
) -> list[LatticeArc]:
    """Return the best path after `rescore_n_best`."""
    return min(rescore_n_best(lattice, weights, language_of, 0), key=itemgetter(0))[2]


def find_language_hypotheses(
    lattice: Lattice,
    weights: DecodingWeights,
    language_of: Mapping[int, str],
    start_frame: int = 0,
    with_alternatives: bool = True,
) -> list[LanguageHypothesis]:
    """Return the best hypothesis, or with `with_alternatives` one per competing language, offset by `start_frame`."""
    hypotheses: dict[str | None, LanguageHypothesis] = {}
    margin = _MAX_PRIOR_COST * with_alternatives
    paths = sorted(rescore_n_best(lattice, weights, language_of, margin), key=itemgetter(0))
    for cost, language, path in paths if with_alternatives else paths[:1]:
        if language not in hypotheses:
            words = [
                hypothesis._replace(start=start_frame + hypothesis.start, end=start_frame + hypothesis.end)
                for hypothesis in lattice.get_word_hypotheses(weights, path)
                if hypothesis.word in language_of
            ]
            hypotheses[language] = LanguageHypothesis(cost, language, words)
    return list(hypotheses.values())


def select_language_hypotheses(
    utterances: Iterable[Sequence[Sequence[LanguageHypothesis]]], speakers: Sequence[str]
) -> Iterator[list[LanguageHypothesis]]:
    """Yield each utterance's hypothesis per segment, in order, once all of its speaker's utterances are read."""
    utterance_counts, next_index = Counter(speakers), 0
    pending: dict[str, dict[int, Sequence[Sequence[LanguageHypothesis]]]] = defaultdict(dict)
    ready: dict[int, list[LanguageHypothesis]] = {}
    for index, (speaker, segments) in enumerate(zip(speakers, utterances, strict=True)):
        pending[speaker][index] = segments
        if len(pending[speaker]) == utterance_counts[speaker]:
            speaker_utterances = pending.pop(speaker)
            selected = iter(_select_for_speaker(list(itertools.chain.from_iterable(speaker_utterances.values()))))
            ready |= {key: [next(selected) for _ in utterance] for key, utterance in speaker_utterances.items()}
        while next_index in ready:
            yield ready.pop(next_index)
            next_index += 1


def _select_for_speaker(segments: Sequence[Sequence[LanguageHypothesis]]) -> list[LanguageHypothesis]:
    """Select a hypothesis for each of one speaker's `segments`, with a prior from the other segments' languages.

    A letter or a loanword sounds similar in every language, so its acoustic score cannot decide alone.
    """
    word_counts = _count_words_by_language(candidates[0] for candidates in segments)
    selected = []
    for candidates in segments:
        other_counts = word_counts - _count_words_by_language(candidates[:1])
        max_count = max(other_counts.values(), default=0) + _PRIOR_WORD_COUNT
        costs = [
            cost + min(math.log(max_count / (other_counts[language] + _PRIOR_WORD_COUNT)), _MAX_PRIOR_COST)
            if language
            else math.inf  # The prior never turns speech into silence.
            for cost, language, _ in candidates
        ]
        selected.append(candidates[costs.index(min(costs))] if candidates[0].language else candidates[0])
    return selected


def _count_words_by_language(hypotheses: Iterable[LanguageHypothesis]) -> Counter[str]:
    return Counter(hypothesis.language for hypothesis in hypotheses if hypothesis.language for _ in hypothesis.words)


def rescore_n_best(
    lattice: Lattice, weights: DecodingWeights, language_of: Mapping[int, str], margin: float
) -> Iterator[tuple[float, str | None, list[LatticeArc]]]:
    """Yield N-best (cost with code-switching penalty, majority language, path) until none is within `margin`.

    Words that are not in `language_of`, such as noise, are ignored.
    """
    min_cost = math.inf
    for cost, path in itertools.islice(lattice.generate_n_best_paths(lattice.compute_costs(weights)), N_BEST):
        if cost >= min_cost + margin:
            return
        languages = [language_of[arc.word] for arc in path if arc.word in language_of]
        cost += compute_switching_penalty(languages, weights)
        min_cost = min(min_cost, cost)
        yield cost, max(languages, key=Counter(languages).__getitem__, default=None), path
