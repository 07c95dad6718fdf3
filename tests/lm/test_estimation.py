import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.errors import InputError
from kaldiwrap.lm import NgramModel, estimate, estimate_from_text, fit_weights, interpolate, perplexity, prune
from kaldiwrap.lm.smoothing import SMOOTHING_METHODS

corpora = st.lists(st.lists(st.sampled_from("abcdAB"), min_size=1, max_size=7), min_size=1, max_size=25)
orders = st.integers(1, 5)
methods = st.sampled_from(list(SMOOTHING_METHODS))


def split_sentences(*lines):
    return [line.split() for line in lines]


@pytest.mark.parametrize("smoothing", SMOOTHING_METHODS)
@given(corpus=corpora, order=orders, extra=st.sets(st.sampled_from("axy")), cutoff=st.integers(1, 3))
def test_every_history_sums_to_one(assert_normalised, smoothing, corpus, order, extra, cutoff):
    assert_normalised(estimate(corpus, order, smoothing, extra, [cutoff, 1][: order - 1]))


@given(corpus=corpora, order=orders, smoothing=methods, size=st.integers(1, 60))
def test_changed_models_sum_to_one(assert_normalised, corpus, order, smoothing, size):
    model = estimate(corpus, order, smoothing)
    pruned = prune(model, size=size)
    assert pruned.num_ngrams <= max(size, model.num_ngrams_by_order[0])
    assert_normalised(pruned)
    assert_normalised(pruned.renamed(lambda word: None if word == "c" else word.lower()))
    assert_normalised(pruned.with_words(["a", "new"]))
    assert_normalised(interpolate([pruned, estimate(split_sentences("a x b", "x x"), 2)], [2, 1]))


def test_witten_bell_matches_worked_example(oracle):
    probability = oracle(estimate(split_sentences("a b", "a c", "a b"), 2, "witten-bell"))
    assert probability("b") == pytest.approx(2 / 9, 1e-5)
    assert probability("b", "a") == pytest.approx((2 + 2 * 2 / 9) / (3 + 2), 1e-5)
    assert probability("a", "a") == pytest.approx(2 / 5 * 3 / 9, 1e-5)


@pytest.mark.parametrize(
    ("smoothing", "opengrm"), [("kneser-ney", 9.4293), ("witten-bell", 9.9703), ("good-turing", 10.0903)]
)
def test_perplexity_matches_opengrm(data, smoothing, opengrm):
    train, dev = ((data / "atis" / name).read_text().splitlines() for name in ("train.txt", "dev.txt"))
    model = estimate(split_sentences(*train), 3, smoothing)
    assert perplexity(model, split_sentences(*dev)).per_token == pytest.approx(opengrm, 1e-3)


@given(corpus=corpora, test=corpora, order=orders, size=st.integers(1, 80))
def test_perplexity_follows_the_back_off_recursion(oracle, corpus, test, order, size):
    model = prune(estimate([*corpus, ["a"]], order), size=size)
    probability = oracle(model)
    test = [*test, ["a", "unseen", "a"]]
    padded = [["<s>", *sentence, "</s>"] for sentence in test]
    values = [probability(tokens[index], *tokens[:index]) for tokens in padded for index in range(1, len(tokens))]
    result = perplexity(model, test)
    assert result.cost == pytest.approx(-sum(math.log(value) for value in values if value), 1e-4)
    assert result.unknown == values.count(0)


def test_compounds_count_as_their_words():
    result = perplexity(estimate(split_sentences("il_y_a un"), 1), split_sentences("il_y_a un"))
    assert result.per_token == pytest.approx(3)
    assert result.per_word == pytest.approx(27 ** (1 / 5))


def test_markers_and_blank_lines_change_nothing(oracle):
    marked = estimate_from_text(["<s> a b </s>\n\n <S> b </S>\n", "\n", "a <UNK>"])
    assert oracle(marked).ngrams == oracle(estimate(split_sentences("a b", "b", "a <unk>"))).ngrams


@pytest.mark.parametrize("smoothing", SMOOTHING_METHODS)
def test_duplicated_corpus_has_the_same_perplexity(zipf_sentences, smoothing):
    script = [list(sentence) for sentence in dict.fromkeys(map(tuple, zipf_sentences[:500]))]
    once, many = (perplexity(estimate(script * k, 3, smoothing), zipf_sentences[500:]) for k in (1, 12))
    assert many.per_word == pytest.approx(once.per_word)


def test_repeated_short_sentences_keep_their_counts(oracle):
    probability = oracle(estimate(split_sentences("yes") * 90 + split_sentences("no") * 10))
    assert probability("yes", "<s>") == pytest.approx(0.9, abs=0.01)
    assert probability("</s>", "<s>", "yes") > 0.99


def test_vocabulary(oracle):
    probability = oracle(estimate(split_sentences("a a b"), 1, vocabulary=["x"]))
    assert probability("x") == probability("b")
    assert estimate(split_sentences("a b c"), vocabulary=["a"], oov_policy="unknown").words == ["<unk>", "a"]
    skipping = estimate([["a", "b", "c", "a"]], vocabulary=["a", "c"], oov_policy="skip")
    assert (skipping.words, skipping.num_ngrams_by_order[1:]) == (["a", "c"], [3, 1])  # <s> a, c a, a </s>; c a </s>


def test_cutoffs_list_only_frequent_ngrams(oracle):
    ngrams = oracle(estimate(split_sentences("a b", "a b", "a c"), cutoffs=[2, 3])).ngrams
    assert [ngram for ngram in ngrams if len(ngram) > 1] == [("<s>", "a"), ("a", "b"), ("b", "</s>")]


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ([" "], {}, "no words"),
        (["a #0"], {}, "reserves '#0'"),
        (["a"], {"order": 0}, "order"),
        (["a"], {"smoothing": "best"}, "choose from"),
        (["a"], {"cutoffs": [1, 2, 3]}, "start at the bigrams"),
    ],
)
def test_invalid_arguments_are_rejected(lines, options, message):
    with pytest.raises(InputError, match=message):
        estimate(split_sentences(*lines), **options)


def test_pruning_beats_cutoffs_of_the_same_size(zipf_sentences):
    with_cutoffs = estimate(zipf_sentences[:1200], cutoffs=[3])
    pruned = prune(estimate(zipf_sentences[:1200]), size=with_cutoffs.num_ngrams)
    assert perplexity(pruned, zipf_sentences[1200:]).per_word < perplexity(with_cutoffs, zipf_sentences[1200:]).per_word


def test_threshold_is_the_relative_perplexity_increase(oracle):
    model = estimate(split_sentences("a b a c", "b b a", "c a b", "a b"), 2, "witten-bell")
    before, symbols = oracle(model), [*model.words, "</s>"]
    node = before.ngrams.index(("a", "b")) + 1
    after = oracle(model.select_ngrams(model.trie.keys != model.trie.keys[node]))
    frequency = dict.fromkeys(symbols, 1 / len(symbols))
    for _ in range(50):
        frequency = {
            word: sum(weight * before(word, old.replace("/", "")) for old, weight in frequency.items())
            for word in symbols
        }
    loss = sum(before(word, "a") * math.log(before(word, "a") / after(word, "a")) for word in symbols)
    increase = math.expm1(frequency["a"] * loss)
    assert ("a", "b") in oracle(prune(model, threshold=increase * 0.98)).ngrams
    assert ("a", "b") not in oracle(prune(model, threshold=increase * 1.02)).ngrams


def test_interpolation_mixes_every_listed_ngram(oracle):
    models = estimate(split_sentences("a b c", "b a"), 3), estimate(split_sentences("a b d", "d"), 2)
    first, second, mixed = map(oracle, [*models, interpolate(models, [0.7, 0.3])])
    assert set(mixed.ngrams) == {*first.ngrams, *second.ngrams}
    for *history, word in mixed.ngrams:
        expected = 0.7 * first(word, *history) + 0.3 * second(word, *history)
        assert mixed(word, *history) == pytest.approx(expected, 1e-4)


def test_fitted_weights_match_word_proportions():
    models = [estimate([[word]], 1) for word in "ab"]
    assert fit_weights(models, split_sentences("a a a b unknown")) == pytest.approx([0.75, 0.25], abs=1e-4)


def test_merged_words_add_and_merged_histories_average(oracle):
    model = estimate(split_sentences("The cat", "the dog", "the cat", "the Cat sat", "a Cat"), 2, "witten-bell")
    old, new = oracle(model), oracle(model.renamed(str.lower))
    assert new("the") == pytest.approx(old("the") + old("The"), 1e-5)
    for word, variants in {"cat": ["cat", "Cat"], "dog": ["dog"], "sat": ["sat"]}.items():
        joint = sum(old(history) * old(variant, history) for history in ("the", "The") for variant in variants)
        assert new(word, "the") == pytest.approx(joint / new("the"), 1e-4)


def test_removed_words_are_logged_and_ratios_preserved(oracle, caplog):
    model = estimate(split_sentences("a b", "a c", "a b x"))
    with caplog.at_level("INFO", "kaldiwrap"):
        old, new = oracle(model), oracle(model.renamed(lambda word: None if word == "x" else word))
    assert "1 of 4 words (such as x) and 5 of 19 n-grams" in caplog.text
    assert new("b", "<s>", "a") == pytest.approx(old("b", "<s>", "a") / (1 - old("x", "<s>", "a")), 1e-4)


def test_saved_models_load(zipf_sentences, tmp_path):
    model = estimate([*zipf_sentences, ["été"]])
    model.save(tmp_path / "model")
    loaded = NgramModel.load(tmp_path / "model")
    assert loaded.words == model.words
    assert perplexity(loaded, zipf_sentences).cost == pytest.approx(perplexity(model, zipf_sentences).cost)
    (tmp_path / "model").write_bytes((tmp_path / "model").read_bytes()[:500])
    with pytest.raises(InputError, match="damaged"):
        NgramModel.load(tmp_path / "model")


def test_added_words_get_a_minimum_probability_in_a_large_model(oracle):
    model = estimate([[f"w{index}" for index in range(50_000)]], 1).with_words(["new", "w1"])
    assert oracle(model)("new") == pytest.approx(1e-4, 1e-3)
