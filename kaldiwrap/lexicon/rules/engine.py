"""Left-to-right application of rewrite rules. At each offset, the first matching rule consumes its target."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kaldiwrap.lexicon.letters import ACCENT, split_letters
from kaldiwrap.lexicon.phonology.inventory import Phones

WeightedPhones = tuple[Phones, float]

WORD_BOUNDARY = "\n"
_FIRST_CODE = 0xF0000  # A Unicode private-use plane.
_MAX_VARIANTS = 4
_MIN_WEIGHT = 0.1  # Relative to the best variant.


class NoRuleError(Exception):
    def __init__(self, letter: str) -> None:
        super().__init__(f"no rule for the letter {letter!r}")


class SymbolEncoder:
    """Encodes each letter or phone as one character, so that a pattern cannot match part of a symbol."""

    def __init__(self) -> None:
        self._codes: dict[str, str] = {}
        self._symbols: dict[str, str] = {}

    def encode_symbols(self, symbols: Iterable[str]) -> str:
        return "".join(
            [symbol if len(symbol) == 1 else self._codes.get(symbol) or self._add_symbol(symbol) for symbol in symbols]
        )

    def decode_symbols(self, text: str) -> Phones:
        return tuple([self._symbols.get(code, code) for code in text])

    def _add_symbol(self, symbol: str) -> str:
        code = self._codes[symbol] = chr(_FIRST_CODE + len(self._codes))
        self._symbols[code] = symbol
        return code


class NfaPattern:
    """An NFA for a context with many variable-length parts, on which a regex would backtrack for minutes."""

    def __init__(self, parts: Sequence[tuple[Sequence[str], str]]) -> None:
        """Each of `parts` has one pattern for each member length, and a quantifier, which may be empty."""
        self._parts = [
            ([re.compile(pattern + quantifier) for pattern in patterns], quantifier) for patterns, quantifier in parts
        ]

    def match(self, text: str, offset: int) -> bool:
        end_offsets = {offset}
        for patterns, quantifier in self._parts:
            starts, end_offsets = end_offsets, set(end_offsets if quantifier in ("?", "*") else ())
            for match in filter(None, (pattern.match(text, start) for start in starts for pattern in patterns)):
                start, end = match.span()
                end_offsets.update(range(start + 1, end + 1) if quantifier in ("*", "+") else [end])
        return bool(end_offsets)


class RuleContext(NamedTuple):
    pattern: re.Pattern[str] | NfaPattern  # A left context is matched against the reversed word.
    adjacent_symbols: frozenset[str] | None  # The symbols allowed next to the target, if they are a fixed set.
    is_simple: bool  # Whether `adjacent_symbols` is the complete condition.

    def allows_adjacent(self, symbol: str) -> bool:
        return self.adjacent_symbols is None or symbol in self.adjacent_symbols


class RewriteRule(NamedTuple):
    target: str
    left: RuleContext | None
    right: RuleContext | None
    outputs: tuple[WeightedPhones, ...]  # Best first.
    line: int
    text: str


class _RuleMatcher:
    """Caches the candidate rules for each window of three symbols, which alone decides most matches."""

    def __init__(self, rules: Sequence[RewriteRule]) -> None:
        self._by_first_symbol: dict[str, list[RewriteRule]] = {}
        for rule in rules:
            self._by_first_symbol.setdefault(rule.target[0], []).append(rule)
        self._by_window: dict[str, tuple[list[RewriteRule], RewriteRule | str]] = {}

    def find_matches(self, symbols: str) -> list[RewriteRule | str]:
        """Return the rules that apply, in order, interleaved with the symbols that no rule matches."""
        text = WORD_BOUNDARY + symbols + WORD_BOUNDARY
        reversed_text, size = text[::-1], len(text)
        matches: list[RewriteRule | str] = []
        offset = 1
        while offset < size - 1:
            window = text[offset - 1 : offset + 2]
            candidates, match = self._by_window.get(window) or self._index_window(window)
            for rule in candidates:
                if (
                    text.startswith(rule.target, offset)
                    and (not rule.right or rule.right.pattern.match(text, offset + len(rule.target)))
                    and (not rule.left or rule.left.pattern.match(reversed_text, size - offset))
                ):
                    match = rule
                    break
            matches.append(match)
            offset += len(match[0])  # A rule's target, or the unmatched symbol.
        return matches

    def _index_window(self, window: str) -> tuple[list[RewriteRule], RewriteRule | str]:
        """Return the rules that need more context than `window`, and the match to use if none of them applies."""
        before, symbol, after = tuple(window)
        candidates = []
        default_match: RewriteRule | str = symbol
        for rule in self._by_first_symbol.get(symbol, ()):
            target, left, right = rule[:3]
            matches_right = target[1] == after if len(target) > 1 else not right or right.allows_adjacent(after)
            if not matches_right or (left and not left.allows_adjacent(before)):
                continue
            lookahead = len(target) + bool(right)
            if lookahead <= 2 and all(context.is_simple for context in (left, right) if context):
                default_match = rule
                break
            candidates.append(rule)
        self._by_window[window] = candidates, default_match
        return candidates, default_match


class RuleSet:
    """Letter-to-phone rules, followed by phone-to-phone rules."""

    def __init__(
        self, letter_rules: Sequence[RewriteRule], phone_rules: Sequence[RewriteRule], encoder: SymbolEncoder
    ) -> None:
        self.letter_rules, self.all_rules = letter_rules, [*letter_rules, *phone_rules]
        self.decode_symbols = encoder.decode_symbols
        self.letters = frozenset(letter for rule in letter_rules for letter in encoder.decode_symbols(rule.target))
        self._encoder = encoder
        self._letter_matcher = _RuleMatcher(letter_rules)
        self._phone_targets = {rule.target for rule in phone_rules}
        self._phone_matcher = _RuleMatcher(phone_rules) if phone_rules else None

    def pronounce_word(self, spelling: str) -> list[WeightedPhones]:
        """Return the N-best pronunciations, best first. Raise NoRuleError if a letter matches no rule."""
        variants = _combine_outputs(self._match_letters(spelling))
        if not self._phone_matcher:
            return variants
        rewritten = []
        for phones, weight in variants:
            symbols = self._encoder.encode_symbols(phones)
            if any(target in symbols for target in self._phone_targets):
                matches = self._phone_matcher.find_matches(symbols)
                rules = [self._build_identity_rule(match) if isinstance(match, str) else match for match in matches]
                rewritten += _combine_outputs(rules, weight)
            else:
                rewritten.append((phones, weight))
        return _prune_variants(rewritten) if len(rewritten) > 1 else rewritten

    def trace_word(self, spelling: str) -> list[tuple[Phones, RewriteRule]]:
        """Return the rules that produce the best pronunciation, each after its target symbols, in application order."""
        applied_rules = self._match_letters(spelling)
        if self._phone_matcher:
            best_phones, _ = _combine_outputs(applied_rules)[0]
            matches = self._phone_matcher.find_matches(self._encoder.encode_symbols(best_phones))
            applied_rules += [match for match in matches if isinstance(match, RewriteRule)]
        return [(self.decode_symbols(rule.target), rule) for rule in applied_rules]

    def _match_letters(self, spelling: str) -> list[RewriteRule]:
        symbols = self._encoder.encode_symbols(split_letters(spelling)) if ACCENT.search(spelling) else spelling
        rules = []
        for match in self._letter_matcher.find_matches(symbols):
            if isinstance(match, str):
                raise NoRuleError(self._encoder.decode_symbols(match)[0])
            rules.append(match)
        return rules

    def _build_identity_rule(self, code: str) -> RewriteRule:
        return RewriteRule(code, None, None, ((self._encoder.decode_symbols(code), 1.0),), 0, "")


def _combine_outputs(rules: Sequence[RewriteRule], weight: float = 1.0) -> list[WeightedPhones]:
    variants: list[WeightedPhones] = [((), weight)]
    common_suffix: Phones = ()  # The phones since the last rule with several outputs.
    for rule in rules:
        if len(rule.outputs) == 1:
            common_suffix += rule.outputs[0][0]
        else:
            extended = [
                (prefix + common_suffix + output, prefix_weight * output_weight)
                for prefix, prefix_weight in variants
                for output, output_weight in rule.outputs
            ]
            variants, common_suffix = _prune_variants(extended), ()
    return [(phones + common_suffix, weight) for phones, weight in variants]


def _prune_variants(variants: list[WeightedPhones]) -> list[WeightedPhones]:
    variants.sort(key=lambda variant: -variant[1])
    return [variant for variant in variants[:_MAX_VARIANTS] if variant[1] >= _MIN_WEIGHT * variants[0][1]]
