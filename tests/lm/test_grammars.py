import itertools
import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.errors import InputError
from kaldiwrap.lm import grammar, grammar_graph, parse_jsgf, phrase_graph, read_jsgf


def compile_rules(rules, **options):
    return grammar_graph(parse_jsgf(f"#JSGF V1.0;\ngrammar test;\n{rules}", "g.gram"), **options)


def compute_probability(graph, sentence):
    return math.exp(-graph.sentence_cost(sentence.split()))


@given(st.dictionaries(st.text("abc", min_size=1, max_size=3).map(tuple), st.floats(0.1, 9), min_size=1))
def test_phrase_graph_accepts_only_its_phrases_by_weight(assert_determinisable, phrases):
    graph = phrase_graph(phrases)
    assert_determinisable(graph)
    for sentence in (words for length in range(4) for words in itertools.product("abc", repeat=length)):
        expected = phrases.get(sentence, 0) / sum(phrases.values())
        assert compute_probability(graph, " ".join(sentence)) == pytest.approx(expected)


def test_a_repeated_phrase_counts_once():
    assert compute_probability(phrase_graph([["a"], ["b"], ["a"], []]), "a") == pytest.approx(0.5)


@pytest.mark.parametrize("phrases", [{}, {("a",): 0}, {("a",): math.nan}, [["<s>"]]])
def test_bad_phrase_lists(phrases):
    with pytest.raises(InputError):
        phrase_graph(phrases)


# Pairs of a JSGF expansion and an equivalent regular expression.
expansions = st.recursive(
    st.sampled_from([("a", "a"), ("b", "b"), ("a b", "ab"), ("<NULL>", ""), ("<VOID>", "x")]),
    lambda inner: st.builds(
        lambda form, left, right: tuple(map(str.format, form, left, right, strict=True)),
        st.sampled_from(
            [
                ("{} {}", "{}{}"),
                ("({} | {})", "({}|{})"),
                ("(/3/ {} | /1/ {})", "({}|{})"),
                ("[{}] {}", "({})?{}"),
                ("({})* {}", "({})*{}"),
                ("{} ({})+", "{}({})+"),
            ]
        ),
        inner,
        inner,
    ),
    max_leaves=7,
)


@pytest.mark.parametrize("max_inline", [0, 1, 64])
@given(expansion=expansions)
def test_grammars_accept_what_regular_expressions_do(assert_determinisable, max_inline, expansion):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(grammar, "_MAX_INLINE_ALTERNATIVES", max_inline)
        graph = compile_rules(f"public <top> = <rule> | c; <rule> = {expansion[0]};")
    assert_determinisable(graph)
    for sentence in (words for length in range(5) for words in itertools.product("ab", repeat=length)):
        assert (graph.sentence_cost(sentence) < math.inf) == bool(re.fullmatch(expansion[1], "".join(sentence)))


@pytest.mark.parametrize(
    ("rules", "sentence", "expected"),
    [
        ("public <a> = /3/ call home | /1.0f/ call work | /0/ never;", "call work", 1 / 4),
        ("public <a> = /1/ x | /0/ never;", "never", 0),
        ("public <a> = (/9/ a | /1/ b) x | (/1/ a | /9/ b) y;", "b x", 1 / 20),
        ("public <a> = x [please];", "x", 1 / 2),
        ("public <a> = go on+;", "go on on", 1 / 4),
        ("public <a> = x | x and <b> {tag}; <b> = <test.a>;", "x and x and x", 1 / 8),
        ('/** a; */ public <a> = "new york" {c=\\}; "} // b\n "a\\"b";', 'new york a"b', 1),
        ("public <a> = x; public <b> = y; <c> = z;", "y", 1 / 2),
        ("public <a> = (/9/ a | /1/ b)* c | (/1/ a | /9/ b)* d;", "a b d", 0.09 / 16),
    ],
)
def test_probabilities(rules, sentence, expected):
    assert compute_probability(compile_rules(rules), sentence) == pytest.approx(expected)


def test_tokenizer_receives_token_runs_and_the_locale():
    parsed = parse_jsgf("#JSGF V1.0 UTF-8 es_MX; public <a> = Sala 2 [ya];")
    spoken = {("Sala 2", "es-MX"): ["sala", "dos"], ("ya", "es-MX"): ["ya"]}
    assert compute_probability(grammar_graph(parsed, lambda *key: spoken[key]), "sala dos ya") == 0.5


def test_imports_may_be_circular(tmp_path):
    (tmp_path / "main.gram").write_text("grammar main; import <com.x.towns.*>; public <go> = to <town>;")
    (tmp_path / "towns.gram").write_text("grammar com.x.towns; import <main.go>; public <town> = rome [<go>];")
    assert compute_probability(grammar_graph(read_jsgf(tmp_path / "main.gram")), "to rome to rome") == 0.25
    (tmp_path / "towns.gram").unlink()
    with pytest.raises(InputError, match=r"main\.gram:1: cannot import"):
        read_jsgf(tmp_path / "main.gram")


@pytest.mark.parametrize("form", ["n{0} | n{0} junior", "(<NULL> n{0} [junior])"])
def test_long_lists_are_not_copied(form):
    names = " | ".join(map(form.format, range(1000)))
    graph = compile_rules(f"public <a> = <name>+; <name> = {names};")
    assert len(graph.word) < 4000
    assert graph.num_disambig_symbols == 1
    assert compute_probability(graph, "n1 n2 junior") == pytest.approx(1 / 4000**2)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("public <a> = x\n<b> = y;", ":4: expected ';' to end the rule <a> of line 3"),
        ("public <a> =\n (x | y;", r":4: expected '\)'"),
        ("public <a> = x | ;", ":3: expected a word"),
        ("\npublic <a> = <b>;", ":4: the rule <b> is not defined"),
        ("public <a> = x;\n<a> = y;", ":4: the rule <a> is already defined"),
        ("public <a> = <a> x | y;", ":3: <a> can use itself only as its last item"),
        ("public <a> = /2/ x | y;", ":3: give a weight to every"),
        ("public <a> = /-2/ x | /1/ y;", ":3: a weight is a number"),
        ("public <a> = x; /* oh", ":3: this comment is never closed"),
        ("<a> = x;", "no public rule"),
        ("public <a> = x <VOID>;", "accepts no sentence"),
        ("public <a> = " + "(" * 999, "nested more than"),
        ("".join(f"public <r{n}> = <r{n + 1}>;" for n in range(999)), "nested more than"),
        ("".join(f"public <r{n}> = <r{n + 1}> <r{n + 1}>;" for n in range(40)) + "<r40> = x;", "expands past"),
        ("public <a> = (a | b)* a" + " (a | b)" * 30 + ";", "expands past"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_name_the_line_and_cause(monkeypatch, rules, message):
    monkeypatch.setattr(grammar, "MAX_STEPS", 10_000)
    with pytest.raises(InputError, match=message):
        compile_rules(rules)


@given(st.lists(st.sampled_from([*'ab|*+()[]{}<>/";= \n', "<a>", "/1/", "<NULL>"]), max_size=8))
def test_any_text_gives_a_graph_or_an_input_error(assert_determinisable, fragments):
    try:
        assert_determinisable(compile_rules(f"public <a> = a {''.join(fragments)};"))
    except InputError as error:
        assert error.path
