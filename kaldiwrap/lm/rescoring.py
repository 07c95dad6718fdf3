"""Language model rescoring: per-word cost differences between the graph's model and its replacement."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from kaldiwrap.lm.classes import match_longest_member
from kaldiwrap.lm.packed import NO_HISTORY, BackoffStates, NgramHistory, PackedNgramModel
from kaldiwrap.lm.phrases import Phrase
from kaldiwrap.lm.symbols import BOS, EOS, SENTENCE_MARKERS
from kaldiwrap.text.tokens import Word


class RescoringState(NamedTuple):
    part: str = ""  # the key of the active model pair
    old: BackoffStates = NO_HISTORY
    new: NgramHistory = ()
    pending_words: Phrase = ()  # not scored yet, because they may start a class member


@dataclass(frozen=True)
class RescoringModelPair:
    """`old` is the model in the graph and `new` its replacement. `class_of` maps class members to their tokens."""

    old: PackedNgramModel
    new: PackedNgramModel
    class_of: Mapping[Phrase, str] = field(default_factory=dict)

    def has_token(self, token: str) -> bool:
        return token in self.old.symbol_ids or token in self._member_words

    def score_tokens(self, state: RescoringState, tokens: Phrase, flush: bool = False) -> tuple[float, RescoringState]:
        """Return the cost difference of `tokens` and the next state. Members match leftmost-longest, as in training."""
        part, old, new, pending = state
        delta, pending = 0.0, pending + tokens
        while pending and (flush or pending not in self._member_prefixes):
            member = match_longest_member(pending, self.class_of)
            token, pending = self.class_of.get(member, pending[0]), pending[len(member) or 1 :]
            old_cost, old = self.old.score_token_in_graph(old, token)
            new_cost, new = self.new.score_token(new, token)
            delta += new_cost - old_cost
        return delta, RescoringState(part, old, new, pending)

    @cached_property
    def _member_prefixes(self) -> set[Phrase]:
        return {member[:length] for member in self.class_of for length in range(1, len(member))}

    @cached_property
    def _member_words(self) -> set[str]:
        return {word for member in self.class_of for word in member}


class LmDifferenceScorer:
    """Scores with one model pair, or with one pair per language of a union.

    Only the difference is scored, so other graph costs are preserved: class members, priors and code-switching.
    """

    def __init__(self, pairs: Mapping[str, RescoringModelPair]) -> None:
        self._pairs = pairs

    def score_token(self, state: RescoringState, token: str) -> tuple[float, RescoringState]:
        if not state.part:
            state = self._get_start_state(self._select_part(token))
        pair, flushed_delta = self._pairs[state.part], 0.0
        if not pair.has_token(token) and (part := self._select_part(token)) != state.part:
            flushed_delta = pair.score_tokens(state, (), flush=True)[0]
            pair, state = self._pairs[part], RescoringState(part)
        delta, state = pair.score_tokens(state, (token,))
        return flushed_delta + delta, state

    def score_end(self, state: RescoringState) -> float:
        if not state.part:
            state = self._get_start_state(next(iter(self._pairs)))
        return self._pairs[state.part].score_tokens(state, (SENTENCE_MARKERS[EOS],), flush=True)[0]

    def _get_start_state(self, part: str) -> RescoringState:
        pair, start = self._pairs[part], SENTENCE_MARKERS[BOS]
        old_states = pair.old.score_token_in_graph(NO_HISTORY, start)[1]
        return RescoringState(part, old_states, pair.new.score_token((), start)[1])

    def _select_part(self, token: str) -> str:
        language = Word.from_token(token).language
        return max(self._pairs, key=lambda part: (self._pairs[part].has_token(token), part == language))
