"""Compilation of a JSGF grammar to a word graph: rule expansion into an NFA, then weighted determinisation."""

import heapq
import math
from collections import defaultdict
from functools import cache

from kaldiwrap.errors import InputError
from kaldiwrap.lm.graph import BACKOFF, WordGraph
from kaldiwrap.lm.jsgf import Expansion, Grammar, JsgfAlternatives, JsgfReference, JsgfRepeat, JsgfSequence, JsgfText
from kaldiwrap.lm.symbols import Tokenizer, build_word_list, split_verbatim

MAX_DEPTH = 400
MAX_STEPS = 1_500_000

_START_STATE = 0
_FINAL_STATE = 1
_REPEAT_COST = math.log(2)
_MAX_INLINE_ALTERNATIVES = 64
_MAX_STATES_PER_SUBSET = 16  # states with the same NFA states but different residual costs

_StateCosts = dict[int, float]  # keyed by NFA state


def grammar_graph(grammar: Grammar, tokenize: Tokenizer = split_verbatim, rule: str | None = None) -> WordGraph:
    """Build the acceptor of `rule`, or by default of all public rules of `grammar`.

    `tokenize(text, language)` converts a run of written words to tokens; `language` is the locale in the file's
    header, or None. By default the text is split verbatim.
    """
    references = grammar.get_start_rules(rule)
    nfa = _Nfa(grammar, cache(tokenize))
    for reference in references:
        nfa.add_expansion(reference, grammar, _START_STATE, _FINAL_STATE, math.log(len(references)), 0)
    nfa.trim_arcs()
    if not any(nfa.word_arcs.values()):
        raise InputError("the grammar accepts no sentence with a word in it", grammar.path)
    return _Determiniser(nfa).build_graph()


class _Nfa:
    """A non-deterministic weighted acceptor with epsilon arcs."""

    def __init__(self, grammar: Grammar, tokenize: Tokenizer) -> None:
        self.word_arcs: dict[int, list[tuple[int, float, str]]] = defaultdict(list)
        self.epsilon_arcs: dict[int, list[tuple[int, float, str]]] = defaultdict(list)
        self._path, self._tokenize = grammar.path, tokenize
        self._last_state, self._step_count = _FINAL_STATE, 0
        self._active_rules: dict[tuple[Grammar, str], tuple[int, int]] = {}  # rule -> (entry, exit) states

    def count_steps(self, steps: int) -> None:
        self._step_count += steps
        if self._step_count > MAX_STEPS:
            message = f"the grammar expands past {MAX_STEPS:,} steps; reference its long lists fewer times"
            raise InputError(message, self._path)

    def add_expansion(
        self, expansion: Expansion, grammar: Grammar, source: int, target: int, cost: float, depth: int
    ) -> None:
        """Add the paths of `expansion`. No arc enters `source` or leaves `target`, so alternatives can share them."""
        self.count_steps(1)
        if depth > MAX_DEPTH:
            raise InputError(f"rules and groups are nested more than {MAX_DEPTH} deep", grammar.path)
        match expansion:
            case JsgfText(text, location):
                try:
                    words = self._tokenize(text, grammar.language)
                except InputError as error:
                    raise InputError(error.message, *location) from error
                self.count_steps(len(words))
                links = self._add_chain(len(words), source, target, cost)
                for word, (arc_source, arc_target, arc_cost) in zip(words, links, strict=True):
                    self.word_arcs[arc_source].append((arc_target, arc_cost, word))
            case JsgfSequence(parts):
                for part, link in zip(parts, self._add_chain(len(parts), source, target, cost), strict=True):
                    self.add_expansion(part, grammar, *link, depth + 1)
            case JsgfAlternatives(options):
                for probability, option in options:
                    if probability:
                        self.add_expansion(option, grammar, source, target, cost - math.log(probability), depth + 1)
            case JsgfRepeat(repeated):
                first, last = self._add_state(), self._add_state()
                self._add_epsilon_arc(source, first, cost)
                self.add_expansion(repeated, grammar, first, last, 0, depth + 1)
                self._add_epsilon_arc(last, first, _REPEAT_COST)
                self._add_epsilon_arc(last, target, _REPEAT_COST)
            case JsgfReference(_, location):
                owner, name = rule = grammar.resolve_rule(expansion)
                if rule not in self._active_rules:
                    entry = self._add_state()
                    self._add_epsilon_arc(source, entry, cost)
                    self._active_rules[rule] = entry, target
                    self.add_expansion(owner.rules[name], owner, entry, target, 0, depth + 1)
                    del self._active_rules[rule]
                elif self._active_rules[rule][1] == target:
                    self._add_epsilon_arc(source, self._active_rules[rule][0], cost)
                else:
                    raise InputError(f"<{name}> can use itself only as its last item; use * or + to repeat", *location)

    def trim_arcs(self) -> None:
        """Remove arcs that are on no path from the start to the final state, as around <VOID>."""
        forward, backward = defaultdict(list), defaultdict(list)
        for table in (self.word_arcs, self.epsilon_arcs):
            for source, arcs in table.items():
                for target, _, _ in arcs:
                    forward[source].append(target)
                    backward[target].append(source)
        connected = _find_reachable(_START_STATE, forward) & _find_reachable(_FINAL_STATE, backward)
        for table in (self.word_arcs, self.epsilon_arcs):
            for source, arcs in table.items():
                arcs[:] = [arc for arc in arcs if source in connected and arc[0] in connected]

    def starts_long_list(self, state: int) -> bool:
        return len(self.word_arcs.get(state, ())) + len(self.epsilon_arcs.get(state, ())) > _MAX_INLINE_ALTERNATIVES

    def compute_closure(self, costs: _StateCosts, enter_lists: bool) -> _StateCosts:
        """Return the epsilon closure of `costs`, with the minimum cost of each state."""
        reached: _StateCosts = {}
        queue = sorted((cost, state) for state, cost in costs.items())
        while queue:
            cost, state = heapq.heappop(queue)
            if state not in reached:
                reached[state] = cost
                if enter_lists or not self.starts_long_list(state):
                    for target, arc_cost, _ in self.epsilon_arcs.get(state, ()):
                        heapq.heappush(queue, (cost + arc_cost, target))
        self.count_steps(len(reached))
        return reached

    def _add_state(self) -> int:
        self._last_state += 1
        return self._last_state

    def _add_epsilon_arc(self, source: int, target: int, cost: float) -> None:
        self.epsilon_arcs[source].append((target, cost, ""))

    def _add_chain(self, length: int, source: int, target: int, cost: float) -> list[tuple[int, int, float]]:
        """Add states for `length` items and return each (source, target, cost). Length 0 adds an epsilon arc."""
        if not length:
            self._add_epsilon_arc(source, target, cost)
        states = [source, *(self._add_state() for _ in range(length - 1)), target]
        return [(states[index], states[index + 1], 0 if index else cost) for index in range(length)]


def _find_reachable(start: int, neighbours: dict[int, list[int]]) -> set[int]:
    reached, pending = {start}, [start]
    while pending:
        for state in neighbours[pending.pop()]:
            if state not in reached:
                reached.add(state)
                pending.append(state)
    return reached


class _Determiniser:
    """Weighted subset construction: each state is a set of NFA states with their residual costs."""

    def __init__(self, nfa: _Nfa) -> None:
        self._nfa = nfa
        self._words = build_word_list(word for arcs in nfa.word_arcs.values() for _, _, word in arcs)
        self._labels = {word: label for label, word in enumerate(self._words)}
        self._arcs: list[tuple[int, int, int, float]] = []
        self._final: list[float] = []
        self._subsets: dict[frozenset[int], list[tuple[_StateCosts, int]]] = defaultdict(list)
        self._list_states: dict[int, int] = {}
        self._pending: list[tuple[_StateCosts, int]] = []

    def build_graph(self) -> WordGraph:
        start = self._get_subset_state({_START_STATE: 0})
        while self._pending:
            residuals, state = self._pending.pop()
            reached = self._nfa.compute_closure(residuals, enter_lists=False)
            # A long list is entered by a disambiguation arc, rather than copied into every state that can start it.
            for index, nfa_state in enumerate(list(filter(self._nfa.starts_long_list, reached))):
                self._arcs.append((state, self._get_list_state(nfa_state), BACKOFF - index, reached.pop(nfa_state)))
            self._expand_state(state, reached)
        source, target, label, cost = zip(*self._arcs, strict=True)
        return WordGraph.from_arcs(self._words, [(source, target, label, cost)], self._final, start)

    def _expand_state(self, state: int, nfa_costs: _StateCosts) -> None:
        self._final[state] = nfa_costs.get(_FINAL_STATE, math.inf)
        by_word: dict[str, _StateCosts] = defaultdict(dict)
        for nfa_state, residual in nfa_costs.items():
            arcs = self._nfa.word_arcs.get(nfa_state, ())
            self._nfa.count_steps(len(arcs))
            for target, cost, word in arcs:
                by_word[word][target] = min(residual + cost, by_word[word].get(target, math.inf))
        for word, costs in by_word.items():
            min_cost = min(costs.values())
            target = self._get_subset_state({nfa_state: cost - min_cost for nfa_state, cost in costs.items()})
            self._arcs.append((state, target, self._labels[word], min_cost))

    def _get_subset_state(self, residuals: _StateCosts) -> int:
        variants = self._subsets[frozenset(residuals)]
        if variants:
            distance, state = min((max(abs(old[k] - residuals[k]) for k in old), state) for old, state in variants)
            # Parallel loops with different weights would create states without bound, so reuse the nearest.
            if distance < 1e-6 or len(variants) == _MAX_STATES_PER_SUBSET:
                return state
        variants.append((residuals, self._add_state()))
        self._pending.append(variants[-1])
        return variants[-1][1]

    def _get_list_state(self, nfa_state: int) -> int:
        if nfa_state not in self._list_states:
            state = self._list_states[nfa_state] = self._add_state()
            self._expand_state(state, self._nfa.compute_closure({nfa_state: 0}, enter_lists=True))
        return self._list_states[nfa_state]

    def _add_state(self) -> int:
        self._final.append(math.inf)
        return len(self._final) - 1
