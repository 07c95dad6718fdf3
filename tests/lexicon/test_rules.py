import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.errors import InputError
from kaldiwrap.lexicon.phonology.ipa import PhoneSet
from kaldiwrap.lexicon.rules import NoRuleError, read_rules


@pytest.fixture(scope="module")
def parse_rules(tmp_path_factory):
    path = tmp_path_factory.mktemp("rules") / "rules.txt"

    def parse_text(text):
        path.write_text(text, encoding="utf-8")
        return read_rules(path, PhoneSet())

    return parse_text


def get_best_phones(rule_set, word):
    return " ".join(rule_set.pronounce_word(word)[0][0])


def test_the_first_matching_rule_applies(parse_rules):
    rule_set = parse_rules("Front = e i\nch -> tʃ\nc -> s / _ Front\nc -> k\ne -> ∅ / _ #\ne -> e\na -> a")
    assert get_best_phones(rule_set, "chacecace") == "tʃ a s e k a s"
    assert [rule.line for _, rule in rule_set.trace_word("cece")] == [3, 6, 3, 5]


def test_variants_are_weighted_and_pruned(parse_rules):
    rule_set = parse_rules("e -> ə | ∅ 0.3\nt -> t")
    assert rule_set.pronounce_word("te") == [(("t", "ə"), 1.0), (("t",), 0.3)]
    assert len(rule_set.pronounce_word("te" * 90)) == 4


def test_a_rule_never_matches_part_of_a_letter(parse_rules):
    assert get_best_phones(parse_rules("e -> e\ne̱ -> ɛ\nt -> d / _ e\nt -> t"), "te̱te") == "t ɛ d e"
    with pytest.raises(NoRuleError, match="e̱"):
        parse_rules("e -> e").pronounce_word("e̱")


def test_phones_can_be_rewritten(parse_rules):
    rule_set = parse_rules("n -> n\nc -> tʃ\nt -> t\nk -> k\n[phones]\nBack = k ɡ\nn -> ŋ / _ Back\nt t -> t")
    assert get_best_phones(rule_set, "nkncttn") == "ŋ k n tʃ t n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("c s", "expected a rule"),
        ("c -> s / _ Front", "Front is not defined"),
        ("c -> s / e", "needs one _"),
        ("c ->", "phones are missing"),
        ("x -> ks", "put spaces between phones"),
        ("c -> S", "not among the phones"),
        ("c -> s 2", "weight"),
        ("c -> s / _ {e i", "cannot read"),
        ("c -> s / _ {a aa}*", "only single letters"),
        ("c -> s / _ (a+)+", "cannot read"),
        ("c -> s / _ a* a* a* a* a*", "at most 4"),
        ("vowel = a e", "capital"),
    ],
)
def test_errors_include_the_line_number(parse_rules, line, message):
    with pytest.raises(InputError, match=f"rules.txt:3: .*{message}"):
        parse_rules(f"# A comment\na -> a\n{line}")


# Each context item, and its equivalent regular expression to the left and to the right of the target.
ITEMS = {item: (item, item) for item in ("a", "b", "ab", "a?", "b*", "a+", "#")}
ITEMS |= {"{a bb #}": ("(a|bb|#)",) * 2, "!a": ("(?<!a)", "(?!a)"), "!ab": ("(?<!ab)", "(?!ab)")}
variable_items = st.sampled_from(["a?", "b*", "a+", "{a bb #}", "!ab"])  # Three of these select NfaPattern.
contexts = st.lists(st.sampled_from(sorted(ITEMS)), max_size=3) | st.lists(variable_items, min_size=3, max_size=4)
targets = st.text("ab", min_size=1, max_size=3)


@given(st.lists(st.tuples(targets, contexts, contexts), max_size=8), st.lists(st.text("ab", max_size=7)))
def test_the_engine_matches_brute_force(parse_rules, rule_specs, words):
    rule_specs += [("a", [], []), ("b", [], [])]
    rule_set = parse_rules(
        "\n".join(f"{target} -> p / {' '.join(left)} _ {' '.join(right)}" for target, left, right in rule_specs)
    )
    for word in words:
        text, offset, expected = f"#{word}#", 1, []
        while offset <= len(word):
            line, target = next(
                (line, target)
                for line, (target, left, right) in enumerate(rule_specs, 1)
                if re.search("".join(ITEMS[item][0] for item in left) + "$", text[:offset])
                and re.match(target + "".join(ITEMS[item][1] for item in right), text[offset:])
            )
            expected.append(line)
            offset += len(target)
        assert [rule.line for _, rule in rule_set.trace_word(word)] == expected


@given(st.text("ab V=->/_#{}|!*?∅0.\n[]", max_size=30))
def test_arbitrary_text_parses_or_raises_input_error(parse_rules, text):
    try:
        assert get_best_phones(parse_rules(f"z -> z\n{text}"), "z") == "z"
    except InputError as error:
        assert error.line > 1
