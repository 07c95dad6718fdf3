"""Corpora and languages pooled with weights."""

from dataclasses import replace

import numpy as np
import pytest

from kaldiwrap.acoustic.gaussians import sort_frames
from kaldiwrap.acoustic.gmm import AmDiagGmm, GmmHmm
from kaldiwrap.acoustic.gmm_stats import accumulate_gmm_stats
from kaldiwrap.errors import InputError
from kaldiwrap.recipe.settings import Inputs, Settings
from kaldiwrap.recipe.train import train_acoustic_model
from kaldiwrap.recipe.train.data import SpeechData
from kaldiwrap.recipe.train.gmm_stages import compute_utterance_weights
from kaldiwrap.training.blocks import sample_rows
from kaldiwrap.training.loop import read_summary


def test_a_weight_of_three_equals_three_copies():
    random = np.random.default_rng(0)
    gmm = AmDiagGmm.from_moments(np.array([2, 2]), np.full(4, 0.5), random.normal(size=(4, 3)), np.ones((4, 3)))
    frames, pdfs = random.normal(size=(40, 3)).astype(np.float32), random.integers(2, size=40)
    copies = random.choice([1, 3], 40)
    sorted_frames, rows = sort_frames(frames, pdfs)
    weighted = accumulate_gmm_stats(gmm, replace(sorted_frames, weights=copies[rows].astype(np.float32)), np.zeros(1))
    copied = accumulate_gmm_stats(gmm, sort_frames(frames.repeat(copies, 0), pdfs.repeat(copies))[0], np.zeros(1))
    np.testing.assert_allclose(weighted.moments, copied.moments, atol=1e-4)
    assert weighted.log_likelihood == pytest.approx(copied.log_likelihood, rel=1e-5)


def test_samples_follow_the_weights():
    assert sample_rows(np.arange(7), 3, 1).tolist() == [0, 3, 6]
    assert sample_rows(np.arange(4), 1, np.array([2, 0.5, 0.5, 1])).tolist() == [0, 0, 1, 3]
    assert not len(sample_rows(np.arange(0), 2, 1))


def test_balancing_equalises_languages_except_a_very_rare_one(train_utterances):
    languages = ["en"] * 150 + ["es"] * 49 + ["fr"]
    utterances = [
        replace(utterance, language=code, seconds=1)
        for utterance, code in zip(train_utterances, languages, strict=False)
    ]
    weights = list(compute_utterance_weights(utterances, {utterances[0].id: 4}, True).values())
    assert sum(weights) == pytest.approx(200, abs=0.01)
    assert sum(weights[:150]) == pytest.approx(sum(weights[150:199]), abs=0.01)
    assert weights[0] == pytest.approx(4 * weights[1], abs=0.001)
    assert weights[-1] < 0.6 * sum(weights[:150])
    assert compute_utterance_weights(utterances, {}, False) == {}


def test_weights_apply_to_each_corpus_format_and_decide_the_sample_rate(data, train_utterances, write_corpus, tmp_path):
    directory = tmp_path / "wide"
    directory.mkdir()
    for audio in sorted((data / "an4/wav").rglob("*.flac"))[:8]:
        (directory / audio.name).symlink_to(audio)
        (directory / audio.name).with_suffix(".txt").write_text("yes")
    corpora = [directory, write_corpus("narrow", train_utterances[:1])]
    assert SpeechData.read(corpora, "en").sample_rate == 16000
    speech = SpeechData.read(corpora, "en", weights=[1, 20])
    assert sorted(speech.weights.values()) == [1] * 8 + [20]
    assert speech.sample_rate == 8000


def test_the_model_is_closer_to_the_corpus_with_more_weight(train_utterances, write_corpus, tmp_path):
    corpora = tuple(
        write_corpus(name, [utterance for utterance in train_utterances if utterance.speaker == name])
        for name in ("george", "jackson")
    )
    steps = {"mono": {"passes": 6, "realign": [2, 4], "growth_passes": 2, "gaussians_per_state": 2, "gaussians": 0}}
    settings = Settings.from_table({"schedule": ["mono"], "steps": steps}, tmp_path, "gmm")

    def train_weighted(*weights):
        return train_acoustic_model(Inputs(corpora, weights=weights), settings, tmp_path / str(weights))

    def read_means(step_directory):
        return GmmHmm.load(step_directory / "final.mdl").gmm.means

    single_corpus = train_acoustic_model(Inputs(corpora[:1]), settings, tmp_path / "alone")
    unweighted, skewed = train_weighted(), train_weighted(100, 1)
    target, *others = (
        read_summary(step_directory)["likelihoods"][-1] for step_directory in (single_corpus, unweighted, skewed)
    )
    assert abs(others[1] - target) < abs(others[0] - target) / 2
    assert set(GmmHmm.load(skewed / "final.mdl").gmm.sizes) == {2}
    np.testing.assert_array_equal(read_means(train_weighted(5, 5)), read_means(unweighted))


def test_weights_must_match_the_corpora(tmp_path):
    with pytest.raises(InputError, match="a weight for each corpus: 1, not 2"):
        Inputs((tmp_path,), weights=(1, 2))
    with pytest.raises(InputError, match="must be from"):
        Inputs((tmp_path,), weights=(float("nan"),))
