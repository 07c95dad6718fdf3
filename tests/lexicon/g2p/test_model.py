import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kaldiwrap.errors import InputError
from kaldiwrap.lexicon import g2p
from kaldiwrap.lexicon.files import read_lexicon_rows

both_methods = pytest.mark.parametrize("method", ["best", "tree"])


def get_best_phones(model, word):
    return " ".join(model.predict([word])[0][0][0])


def test_learns_regular_spelling(model, toy_entries):
    assert g2p.evaluate(model, toy_entries[1]).errors == []
    assert get_best_phones(model, "CeXaShe") == "s e k s a ʃ"


def test_unsupported_words_get_no_prediction(model):
    words = ["taña", "", "ta" * 101, "ta ma", "\ud800", "tama"]
    assert [len(predictions) for predictions in model.predict(words)] == [0, 0, 0, 0, 0, 1]
    assert model.find_unknown_letters("Taña") == ["ñ"]
    assert model.predict([]) == []
    assert get_best_phones(model, "ta" * 100) == " ".join("ta" * 100)


@given(st.lists(st.text("shcxtmlaeio", min_size=1, max_size=9), min_size=1, max_size=5))
def test_predictions_are_ranked_distinct_and_independent_of_the_batch(model, words):
    for word, predictions in zip(words, model.predict(words, n_best=4), strict=True):
        probabilities = [probability for _, probability in predictions]
        assert len({phones for phones, _ in predictions if phones}) == len(predictions) <= 4
        assert probabilities == sorted(probabilities, reverse=True)
        assert sum(probabilities) <= 1 + 1e-9
        assert [probability for _, probability in model.predict([word])[0]] == pytest.approx(
            probabilities[:1], abs=1e-3
        )


@both_methods
def test_free_variants_split_the_probability(method, toy_entries):
    entries = [(f"r{word}", (phone, *phones)) for word, phones in toy_entries[0][:80] for phone in "rʁ"]
    predictions = g2p.train(entries, method).predict(["rata"], n_best=2)[0]
    assert {phones[0] for phones, _ in predictions} == {"r", "ʁ"}
    assert [probability for _, probability in predictions] == pytest.approx([0.5, 0.5], abs=0.15)


@both_methods
@pytest.mark.parametrize(
    ("dictionary", "word", "phones"),
    [
        ({"a": "A"}, "aa", "A A"),
        ({"мама": "m a m a", "там": "t a m", "том": "t o m"}, "Тома", "t o m a"),
        ({"한": "h a n", "굴": "k u l", "하": "h a", "구": "k u"}, "군", "k u n"),
        ({"中": "zh o ng", "国": "g u o", "中文": "zh o ng w e n"}, "国文", "g u o w e n"),
        ({"été": "e t e", "te": "t @"}, unicodedata.normalize("NFD", "té"), "t e"),
    ],
)
def test_tiny_dictionaries_in_any_script(method, dictionary, word, phones):
    entries = [(spelling, transcription.split()) for spelling, transcription in dictionary.items()]
    assert get_best_phones(g2p.train(entries, method), word) == phones


@settings(max_examples=25)
@given(st.dictionaries(st.text("abé", min_size=1, max_size=6), st.text("xyz", min_size=1, max_size=8), min_size=1))
def test_trees_predict_only_phones_of_the_dictionary(dictionary):
    predicted_phones = {
        phone
        for predictions in g2p.train(dictionary.items(), "tree").predict([*dictionary])
        for phone in predictions[0][0]
    }
    assert predicted_phones <= set("".join(dictionary.values()))


def test_the_order_of_entries_does_not_change_the_saved_bytes(model, toy_entries, tmp_path):
    model.save(tmp_path / "a")
    g2p.train(reversed(toy_entries[0]), model.method).save(tmp_path / "b")
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_a_loaded_model_gives_the_same_predictions(model, toy_entries, tmp_path):
    words = [word for word, _ in toy_entries[1]]
    model.save(tmp_path / "model")
    assert g2p.load(tmp_path / "model").predict(words, 3) == model.predict(words, 3)


def test_a_corrupt_model_is_rejected_or_still_predicts(model, tmp_path):
    path = tmp_path / "model.npz"
    model.save(path)
    valid_bytes = path.read_bytes()
    with np.load(path) as archive:
        arrays = dict(archive)
    num_rejected = 0
    for name, array in arrays.items():
        for damaged in (array[:-1], array[::-1], array * 0, array + 100, array[None], array.astype(object)):
            np.savez(path, **{**arrays, name: damaged})
            try:
                assert len(g2p.load(path).predict(["shace", "xo"], 2)) == 2
            except InputError:
                num_rejected += 1
    assert num_rejected > 3 * len(arrays)
    for content in (b"", b"tama t a m a\n", valid_bytes[: len(valid_bytes) // 2]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="not a text-to-phoneme model"):
            g2p.load(path)


@pytest.mark.parametrize(
    ("entries", "method", "message"),
    [
        ([], "best", "no word"),
        ([("a", [])], "best", "no word"),
        ([("a", ["t s"])], "best", "has a space"),
        ([("a", ["a"])], "forest", "no method"),
    ],
)
def test_invalid_training_input_is_reported(entries, method, message):
    with pytest.raises(InputError, match=message):
        g2p.train(entries, method)


def test_evaluation_uses_the_nearest_variant(model):
    entries = [("tama", "tuma"), ("tama", "tama"), ("lolo", "lulo"), ("ño", "no")]
    accuracy = g2p.evaluate(model, entries)
    assert accuracy[:4] == (3, 2 / 3, 3 / 10, 2 / 3)
    assert accuracy.errors[0] == ("lolo", tuple("lulo"), tuple("lolo"))


def test_real_french(data):
    train, dev = (
        [(row.word.spelling, row.symbols) for row in read_lexicon_rows(data / f"sigmorphon2021/fre_{part}.tsv.gz")]
        for part in ("train", "dev")
    )
    joint, trees = (g2p.train(train[::4], method) for method in ("best", "tree"))
    assert g2p.evaluate(joint, dev).word_error_rate < g2p.evaluate(trees, dev).word_error_rate < 0.22
    assert get_best_phones(joint, "chapeaux") == "ʃ a p o"
    assert joint.predict(["s"])[0], "a usually silent letter must still get a pronunciation"
