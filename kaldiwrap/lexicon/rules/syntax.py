"""The rule file parser. It builds patterns from literal symbols, so a pack cannot inject a regular expression."""

import itertools
import math
import re
from pathlib import Path

from kaldiwrap.errors import InputError
from kaldiwrap.formats.text import read_lines
from kaldiwrap.lexicon.letters import split_letters
from kaldiwrap.lexicon.phonology import get_phone_features
from kaldiwrap.lexicon.phonology.inventory import Phones
from kaldiwrap.lexicon.phonology.ipa import PhoneSet, segment_ipa
from kaldiwrap.lexicon.rules.engine import (
    WORD_BOUNDARY,
    NfaPattern,
    RewriteRule,
    RuleContext,
    RuleSet,
    SymbolEncoder,
    WeightedPhones,
)
from kaldiwrap.text.characters import fold, strip_invisible_characters

_PHONE_SECTION = "[phones]"
_CLASS_NAME = re.compile(r"[A-Z][A-Za-z0-9]*")
_ITEM = re.compile(r"\s*(!?)(?:\{([^{}]*)\}|([^\s{}!?*+]+))([?*+]?)\s*")
_WEIGHT = re.compile(r"(?:\d*[.,])?\d+")
_ARROW = re.compile("[→\uf0e0]|[–—]>")  # What word processors autocorrect -> to.
_MAX_LINE_CHARACTERS = 20_000
_MAX_ITEMS = 10
_MAX_REPEATS = 4
_MAX_BACKTRACKING_PARTS = 2
_MAX_MEMBERS = 2000
_MAX_RULES = 100_000


def read_rules(path: Path, phone_set: PhoneSet) -> RuleSet:
    """Parse `path`. Its rules may output the phones of `phone_set`, and the phones that it merges."""
    parser = _Parser(phone_set)
    for line_number, line in read_lines(path):
        try:
            parser.parse_line(" ".join(line.split()), line_number)
        except InputError as error:
            raise InputError(error.message, path, line_number) from error
    if not parser.letter_rules:
        raise InputError("there are no rules; write one such as: ch -> tʃ", path)
    return RuleSet(parser.letter_rules, parser.phone_rules, parser.encoder)


class _Parser:
    def __init__(self, phone_set: PhoneSet) -> None:
        self.encoder = SymbolEncoder()
        self.letter_rules: list[RewriteRule] = []
        self.phone_rules: list[RewriteRule] = []
        self._phones, self._merges = phone_set.phones, phone_set.merges
        self._in_phone_section = False
        self._classes: dict[str, list[Phones]] = {}

    def parse_line(self, line: str, line_number: int) -> None:
        if len(line) > _MAX_LINE_CHARACTERS:
            raise InputError(f"this line has over {_MAX_LINE_CHARACTERS:,} characters; put one rule on each line")
        normalised = _ARROW.sub("->", strip_invisible_characters(line)).replace("’", "'")
        if normalised.startswith("#"):
            return
        if normalised == _PHONE_SECTION:
            self._in_phone_section, self._classes = True, {}
        elif "->" in normalised:
            rules = self.phone_rules if self._in_phone_section else self.letter_rules
            rules += self._parse_rules(normalised, line_number)
            if len(rules) > _MAX_RULES:
                raise InputError(f"the rules expand to more than {_MAX_RULES} spellings; use a dictionary")
        elif "=" in normalised:
            name, _, members = (part.strip() for part in normalised.partition("="))
            if not _CLASS_NAME.fullmatch(name):
                raise InputError(f"a class is named with a capital, as Vowel is, and {name!r} is not")
            self._classes[name] = self._parse_members(members)
        else:
            raise InputError("expected a rule such as 'c -> s / _ {e i}' or a class such as 'V = a e i o u'")

    def _parse_rules(self, line: str, line_number: int) -> list[RewriteRule]:
        target, _, rest = line.partition("->")
        outputs, slash, context = rest.partition("/")
        if slash and context.count("_") != 1:
            raise InputError("the context after / needs one _ to mark the target's position, as in '/ V _ #'")
        left, _, right = context.partition("_")
        parts = self._parse_context(left, backwards=True), self._parse_context(right), self._parse_outputs(outputs)
        return [RewriteRule(symbols, *parts, line_number, line) for symbols in self._parse_targets(target)]

    def _parse_targets(self, text: str) -> list[str]:
        items = self._parse_items(text)
        if not items or any(negated or quantifier for negated, _, quantifier in items) or "#" in text:
            raise InputError("before -> come only letters, classes or sets; put # ! ? * + in the context")
        if math.prod(len(members) for _, members, _ in items) > _MAX_MEMBERS:
            raise InputError(f"the rule expands to more than {_MAX_MEMBERS} spellings; split it")
        choices = itertools.product(*(members for _, members, _ in items))
        targets = (self.encoder.encode_symbols(itertools.chain(*choice)) for choice in choices)
        return sorted(targets, key=len, reverse=True)

    def _parse_outputs(self, text: str) -> tuple[WeightedPhones, ...]:
        variants = []
        for symbols in (variant.split() for variant in text.split("|")):
            weight = 1.0
            if len(symbols) > 1 and _WEIGHT.fullmatch(symbols[-1]) and symbols[-1] not in self._phones:
                weight = float(symbols.pop().replace(",", "."))
            if not symbols:
                raise InputError("phones are missing after -> or |; write ∅ or 0 for silent letters")
            if not 0 < weight <= 1:
                raise InputError(f"a variant's weight must be above 0 and at most 1, not {weight:g}")
            phone_symbols = [] if symbols in (["∅"], ["0"]) else symbols
            variants.append((tuple(phone for symbol in phone_symbols for phone in self._parse_phone(symbol)), weight))
        max_weight = max(weight for _, weight in variants)
        variants = [(phones, weight / max_weight) for phones, weight in variants]
        return tuple(sorted(variants, key=lambda variant: -variant[1]))

    def _parse_phone(self, symbol: str) -> Phones:
        if symbol in self._phones:
            return (symbol,)
        phones = segment_ipa(symbol) or ()
        if self._merges.get(phones):
            return self._merges[phones]
        if len(phones) == 1 and (phones[0] in self._phones or (not self._phones and get_phone_features(phones[0]))):
            return phones
        if len(phones) > 1:
            raise InputError(f"{symbol!r} is not one phone; put spaces between phones: {' '.join(phones)}")
        raise InputError(f"{symbol!r} is not among the phones; use IPA, and list it under phones in pack.toml")

    def _parse_context(self, text: str, backwards: bool = False) -> RuleContext | None:
        items = self._parse_items(text)
        if sum(quantifier in ("*", "+") for _, _, quantifier in items) > _MAX_REPEATS:
            raise InputError(f"a context may repeat at most {_MAX_REPEATS} items with * or +")
        step = -1 if backwards else 1
        regexes, parts, num_variable_parts = [], [], 0
        for negated, members, quantifier in items[::step]:
            codes = [re.escape(self.encoder.encode_symbols(member[::step])) for member in members]
            if all(len(member) == 1 for member in members):
                regex = f"[{''.join(codes)}]{quantifier}"
            elif quantifier in ("*", "+"):
                raise InputError("* and + repeat only single letters, or classes of them")
            else:
                regex = f"(?:{'|'.join(codes)}){quantifier}"
            regexes.append(f"(?!{regex})" if negated else regex)
            by_length: dict[int, list[str]] = {}
            for member, code in zip(members, codes, strict=True):
                by_length.setdefault(len(member), []).append(code)
            groups = [f"(?:{'|'.join(group)})" for group in by_length.values()]
            parts.append((regexes[-1:], "") if negated else (groups, quantifier))
            num_variable_parts += not negated and (bool(quantifier) or len(groups) > 1)
        if not items:
            return None
        negated, members, quantifier = items[::step][0]
        is_fixed = not negated and quantifier in ("", "+")
        first_symbols = (self.encoder.encode_symbols(member[::step])[0] for member in members)
        adjacent_symbols = frozenset(first_symbols) if is_fixed else None
        is_simple = is_fixed and len(items) == 1 and all(len(member) == 1 for member in members)
        pattern = NfaPattern(parts) if num_variable_parts > _MAX_BACKTRACKING_PARTS else re.compile("".join(regexes))
        return RuleContext(pattern, adjacent_symbols, is_simple)

    def _parse_items(self, text: str) -> list[tuple[bool, list[Phones], str]]:
        items = []
        text, offset = text.strip(), 0
        while offset < len(text):
            if not (match := _ITEM.match(text, offset)):
                raise InputError(f"cannot read {text[offset:]!r}; a set is written {{a b c}}")
            negated, group, single, quantifier = match.groups()
            items.append((bool(negated), self._parse_members(single or group), quantifier))
            offset = match.end()
        if len(items) > _MAX_ITEMS:
            raise InputError(f"a context may hold at most {_MAX_ITEMS} items, not {len(items)}")
        return items

    def _parse_members(self, text: str) -> list[Phones]:
        members: list[Phones] = []
        for name in text.replace(",", " ").split():
            if name in self._classes:
                members += self._classes[name]
            elif name == "#":
                members.append((WORD_BOUNDARY,))
            elif "#" in name.strip("#"):
                raise InputError(f"# marks a word boundary, so it cannot be inside {name!r}")
            elif self._in_phone_section and (name in self._phones or not _CLASS_NAME.fullmatch(name)):
                members.append(self._parse_phone(name))
            elif name != fold(name):
                raise InputError(f"the class {name} is not defined above; letters are written in lower case")
            elif set(name) & set("()[]|{}>="):
                raise InputError(f"cannot read {name!r}; a set is written {{a b c}}, and what is optional a?")
            else:
                members.append(tuple(split_letters(name.replace("#", WORD_BOUNDARY))))
        if not 0 < len(set(members)) <= _MAX_MEMBERS:
            raise InputError(f"a class or set needs from 1 to {_MAX_MEMBERS} members")
        return list(dict.fromkeys(members))
