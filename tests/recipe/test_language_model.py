import json
import logging
import random
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from kaldiwrap import lm
from kaldiwrap.audio import load
from kaldiwrap.corpus import read_corpus
from kaldiwrap.decoding.rescoring import Rescorer
from kaldiwrap.errors import InputError
from kaldiwrap.lexicon import Lexicon, Pronouncer
from kaldiwrap.lm.settings import LmSettings
from kaldiwrap.model.vocabulary import PronunciationSources
from kaldiwrap.recipe.language_model import run_language_model
from kaldiwrap.recipe.lm_text import read_texts
from kaldiwrap.recipe.settings import Inputs, Settings
from kaldiwrap.runtime.stage_cache import open_workspace
from kaldiwrap.text.normalize import normalize
from kaldiwrap.text.tokens import Word

CALLS = ["please hold the line", "call the operator", "fly to boston", "fly to new york now", "hold on"]
ENGLISH = "The train to London leaves at 5. Dr. Lee has the tickets for the train!\nIt is in the house.\n"
SPANISH = "El tren de la mañana sale a las 5.\nLos niños tienen que comer en la casa de sus abuelos.\n"
DIGITS = "zero one two three four five six seven eight nine".split()  # noqa: SIM905


def normalize_lines(lines, language="en"):
    return [normalize(line, language) for line in lines]


@pytest.fixture(scope="module")
def phones():
    words = [*normalize(" ".join([*CALLS, ENGLISH]), "en"), *normalize(SPANISH, "es")]
    return Pronouncer().build_lexicon(words).phones


@pytest.fixture
def write_file(tmp_path):
    def write_text(name, text):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write_text


@pytest.fixture
def build_lm(tmp_path, write_file, phones):
    def run(*texts, transcripts=None, held_out=(), dev=(), inputs=None, **settings):
        paths = tuple(write_file(f"text{index}.txt", text) for index, text in enumerate(texts))
        inputs = replace(inputs or Inputs(()), lm_text=paths)
        sources, speech = PronunciationSources.from_lexicons(inputs.lexicons), transcripts or normalize_lines(CALLS)
        with open_workspace(tmp_path / "work") as workspace:
            return run_language_model(workspace, inputs, LmSettings(**settings), speech, held_out, dev, sources, phones)

    return run


def load_ngrams(directory):
    (path,) = (directory / "lm").glob("*.npz")
    return lm.NgramModel.load(path)


def compute_cost(model, line):
    return lm.perplexity(model, [[word.token for word in normalize(line, "en")]]).cost


def read_spellings(directory):
    return {word.spelling for word in Lexicon.load(directory / "lexicon.tsv").entries}


def test_raw_text_is_conditioned_and_mixed_in(build_lm):
    directory = build_lm(ENGLISH)
    assert {"doctor", "five", "london", "operator"} <= read_spellings(directory)
    model = load_ngrams(directory)
    assert compute_cost(model, "doctor lee has the tickets") + 3 < compute_cost(model, "tickets the has lee doctor")
    assert compute_cost(model, "please hold the line") + 3 < compute_cost(model, "line the hold please")


def test_weights_follow_the_development_sentences(build_lm):
    like_text, like_calls = "the train to london leaves at five", "please hold the line"
    models = [load_ngrams(build_lm(ENGLISH, dev=normalize_lines([line]))) for line in (like_text, like_calls)]
    assert compute_cost(models[0], like_text) + 5 < compute_cost(models[1], like_text)
    assert compute_cost(models[1], like_calls) + 5 < compute_cost(models[0], like_calls)


@pytest.mark.parametrize(("settings", "weight"), [({}, "0.20"), ({"text_weight": 0.7}, "0.70")])
def test_out_of_domain_text_keeps_a_minimum_weight(build_lm, caplog, settings, weight):
    with caplog.at_level(logging.INFO):
        build_lm(ENGLISH, held_out=normalize_lines(["please hold the line now"]), **settings)
    assert f"{weight} for text0.txt" in caplog.text


def test_vocabulary_grows_by_frequency_within_the_word_list(build_lm, write_file):
    task = {word for line in CALLS for word in line.split()}
    text = "Zebra zebra zebra. Camel camel. Horse. The line."
    assert read_spellings(build_lm(text, vocabulary_size=len(task) + 2)) == task | {"zebra", "camel"}
    lists = (write_file("list", "Horse\ncamel\n"),)
    assert read_spellings(build_lm(text, vocabulary_size=len(task) + 2, word_lists=lists)) == task | {"horse", "camel"}
    assert read_spellings(build_lm(text, vocabulary_size=1)) == task


def test_repair_block_filter_and_cutoffs(build_lm, write_file):
    lists = (write_file("list", "receive\nthe\nletter\nwe\n"),)
    assert "receive" in read_spellings(build_lm("We recieve the letter.", word_lists=lists, repair=True))
    text = "Call the operator now please. Xylophone boston line xylophone."
    unfiltered, filtered = (load_ngrams(build_lm(text, vocabulary_size=1, block_length=length)) for length in (0, 3))
    assert unfiltered.num_ngrams_by_order[1] - filtered.num_ngrams_by_order[1] == 1  # "boston line"
    assert load_ngrams(build_lm(cutoffs=(2,))).num_ngrams_by_order[1:] == [2, 1]  # all in "<s> fly to"


def test_a_listed_word_keeps_a_minimum_probability(build_lm, write_file):
    text = " ".join(random.Random(0).choices(DIGITS, k=50_000))
    model = load_ngrams(
        build_lm(text, text_weight=0.999, inputs=Inputs((), words=(write_file("words", "Zanzibar\n"),)))
    )
    assert model.probability[model.symbols.index("zanzibar@en") + 1] > 5e-5


@pytest.mark.parametrize("texts", [(ENGLISH, SPANISH), (SPANISH + ENGLISH + SPANISH,)])
@pytest.mark.parametrize("multilingual", ["pooled", "switching"])
def test_each_text_is_read_in_its_language(build_lm, texts, multilingual):
    transcripts = normalize_lines(CALLS) + normalize_lines(["por favor espere"], "es")
    directory = build_lm(*texts, transcripts=transcripts, multilingual=multilingual, graph_ngrams=1)
    words = Lexicon.load(directory / "lexicon.tsv").entries.keys()
    assert {Word("cinco", "es"), Word("five", "en"), Word("tren", "es")} <= words
    assert not {Word("tren", "en"), Word("train", "es")} & words
    assert list(Rescorer.load(directory / "lang/rescoring").pairs) == (
        ["pooled"] if multilingual == "pooled" else ["en", "es"]
    )


def test_new_smoothing_does_not_condition_again(build_lm):
    texts = build_lm(ENGLISH).with_name("text")
    written = read_texts(texts)[0].path.stat().st_mtime_ns
    build_lm(ENGLISH, smoothing="witten-bell")
    assert read_texts(texts)[0].path.stat().st_mtime_ns == written


def test_a_large_model_gets_one_graph_without_the_held_out_sentences(build_lm):
    held_out = normalize_lines(["operator boston operator boston"])
    assert (build_lm(ENGLISH, held_out=held_out) / "lang-held-out").exists()
    generator = random.Random(0)
    words = ["".join(generator.choices("bdkaio", k=4)) for _ in range(300)]
    directory = build_lm(" ".join(generator.choices(words, k=40_000)), held_out=held_out, graph_ngrams=2000)
    assert not (directory / "lang-held-out").exists()
    summary = json.loads((directory / "lm/summary.json").read_text())
    assert summary["graph_ngrams"] <= 2000 < 50_000 < summary["ngrams"]
    full = Rescorer.load(directory / "lang/rescoring").pairs["en"].new
    assert len(full.score_token(full.score_token((), "operator@en")[1], "boston@en")[1]) == 1  # no such bigram


def test_a_user_model_is_rescored_and_may_hold_compounds_and_classes(build_lm, write_file, tmp_path):
    lines = ["GOING_TO [city] NOW", "HOLD THE_LINE", "CALL THE OPERATOR NOW", "FLY TO [city]"]
    lm.write_arpa(lm.estimate(line.split() for line in lines), tmp_path / "given.arpa")
    inputs = Inputs((), lm=tmp_path / "given.arpa", lexicons=(write_file("own.dict", "GOING_TO G AH N AH\n"),))
    directory = build_lm(inputs=inputs, graph_ngrams=1, classes={"city": write_file("cities", "Boston\nNew York\n")})
    assert Rescorer.load(directory / "lang/rescoring").pairs["pooled"].class_of["new@en", "york@en"] == "[city]"
    entries = Lexicon.load(directory / "lexicon.tsv").entries
    the, line, the_line, gonna = (
        entries[Word(spelling, "en")][0] for spelling in ("the", "line", "the_line", "going_to")
    )
    assert the_line.phones == the.phones + line.phones
    assert (gonna.source, len(gonna.phones)) == ("user", 4)


def test_classes_replace_their_members(build_lm, write_file):
    directory = build_lm(classes={"city": write_file("cities", "Boston\nNew York\nTulsa\n")})
    model = load_ngrams(directory)
    assert "tulsa" in read_spellings(directory)
    assert "tulsa@en" not in model.words
    after_to, elsewhere = (lm.perplexity(model, [["fly@en", word, "[city]"]]) for word in ("to@en", "the@en"))
    assert after_to.cost + 3 < elsewhere.cost


@pytest.mark.parametrize("text", ["", " \n\n", "... !\n"])
def test_text_with_no_words_is_refused(build_lm, text):
    with pytest.raises(InputError, match=r"text0\.txt: there are no words"):
        build_lm(text)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("repair = true", "needs word_lists"),
        ("cutoffs = [2, 2, 2]", "at most 2"),
        ("compound_counts = 5", "needs compounds"),
        ("classes.'big city' = 'a.txt'", "class name"),
    ],
)
def test_bad_settings(write_file, line, message):
    with pytest.raises(InputError, match=message):
        Settings.load(config=write_file("config.toml", f"[language_model]\n{line}"))


def test_compounds_classes_and_rescoring_in_recognition(digits, kaldiwrap, write_file, tmp_path):
    """Only the unpruned model predicts "won" between "two" and "nine"."""
    utterance_by_text = {utterance.text: utterance for utterance in read_corpus([digits / "test.tsv"]).utterances}
    clips = [load(utterance_by_text[word].audio, 8000) for word in ("eight", "two", "one", "nine", "six")]
    soundfile.write(tmp_path / "string.wav", np.concatenate(clips), 8000)
    generator = random.Random(0)
    lines = [" ".join(generator.choices(DIGITS, k=5)) for _ in range(300)] + ["Eight two won nine six"] * 9
    text, numbers = write_file("text", ".\n".join(lines + ["eight two"] * 20)), write_file("numbers", "six\nseven\n")
    config = "[language_model]\ncompounds = true\ncompound_counts = 30\ngraph_ngrams = 1\ntext_weight = 0.9"
    write_file("config.toml", f"{config}\nclasses.number = 'numbers'\n[search]\nlm_weight = 14\nbeam = 16")
    command = "train", digits / "train.tsv", "-o", "new", "--lm-text", text, "--config", "config.toml"
    kaldiwrap(*command, "--preset", "monophone", cwd=tmp_path)
    assert "eight_two" in (tmp_path / "new/graph/words.txt").read_text()

    result = json.loads(kaldiwrap("transcribe", "new", "string.wav", "--format", "json", cwd=tmp_path).stdout)
    assert result["text"] == "eight two won nine six"
    edges = np.cumsum([0, *map(len, clips)]) / 8000
    for word, start, end in zip(result["words"], edges, edges[1:], strict=False):
        assert start < (word["start"] + word["end"]) / 2 < end

    numbers.write_text("six\nseven\nseventy\n")
    messages = kaldiwrap(*command, "--preset", "monophone", cwd=tmp_path).stderr.splitlines()
    rebuilt = {line.partition(":")[0] for line in messages if "rebuilding" in line}
    assert {"lm", "graph"} <= rebuilt <= {"lm", "graph", "graph-held-out", "tuning"}


def test_words_only_in_held_out_speech_are_oov_in_tuning(build_lm):
    directory = build_lm(ENGLISH, held_out=normalize_lines(["hold the zebra train"]))
    tuned, final = ((directory / name / "words.txt").read_text().split() for name in ("lang-held-out", "lang"))
    assert {word for word in set(final) - set(tuned) if word.isalpha()} == {"zebra"}
