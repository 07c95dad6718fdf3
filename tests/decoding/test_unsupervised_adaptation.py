from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from kaldiwrap.acoustic.adaptation.gmm import GmmAdapter
from kaldiwrap.acoustic.adaptation.mllr_map import AdaptationStats, estimate_prior_frames
from kaldiwrap.acoustic.gaussians import compute_aligned_log_likelihoods
from kaldiwrap.acoustic.gmm import AmDiagGmm
from kaldiwrap.corpus import read_corpus, write_table
from kaldiwrap.decoding import multi_pass
from kaldiwrap.decoding.lattice import DecodingWeights, Lattice
from kaldiwrap.formats.lattice import LatticeArc
from kaldiwrap.recognizer.transcriber import Transcriber


def make_single_gaussians(random, count, dimension=6):
    means, variances = 5 * random.normal(size=(count, dimension)), random.uniform(0.5, 2, (count, dimension))
    return AmDiagGmm.from_moments(np.ones(count, int), np.ones(count), means, variances)


def sample_stats(random, gmm, means, count):
    pdfs = random.integers(len(means), size=count)
    frames = random.normal(means[pdfs], gmm.variances[pdfs] ** 0.5).astype(np.float32)
    return AdaptationStats.from_frames(gmm, frames, pdfs)


def test_adapted_means_score_as_normal_densities():
    random = np.random.default_rng(0)
    gmm, means = make_single_gaussians(random, 7), random.normal(size=(7, 6))
    frames, pdfs = random.standard_normal((50, 6), np.float32), random.integers(7, size=50)
    expected = stats.norm.logpdf(frames, means[pdfs], gmm.variances[pdfs] ** 0.5).sum(axis=1)
    np.testing.assert_allclose(
        compute_aligned_log_likelihoods(gmm.with_means(means), frames, pdfs), expected, atol=1e-3
    )


@pytest.mark.parametrize("prior_frames", [3, 10, 40])
def test_estimated_prior_weight_matches_the_speaker_variance(prior_frames):
    random = np.random.default_rng(0)
    gmm = make_single_gaussians(random, 800)
    speaker_means = random.normal(gmm.means, (gmm.variances / prior_frames) ** 0.5)
    folds = [sample_stats(random, gmm, speaker_means, 5000) for _ in range(4)]
    assert estimate_prior_frames(gmm.means, gmm.variances, folds) == pytest.approx(prior_frames, rel=0.15)
    assert estimate_prior_frames(gmm.means, gmm.variances, folds[:1]) >= 1000


def test_fold_is_not_adapted_to_its_errors():
    random = np.random.default_rng(0)
    gmm = make_single_gaussians(random, 300)
    speaker_means = random.normal(gmm.means, 0.7)
    mistaken = speaker_means + 4 * (np.arange(300) == 0)[:, None]
    folds = [sample_stats(random, gmm, item, 9000) for item in (mistaken, speaker_means, speaker_means, speaker_means)]
    held_out, other, *_ = (item.means for item in GmmAdapter(gmm).adapt_leave_one_out(folds))
    assert np.abs(held_out - speaker_means).mean() < 0.25 * np.abs(gmm.means - speaker_means).mean()
    assert np.abs(held_out - speaker_means)[0].mean() < 0.3 < 1 < np.abs(other - speaker_means)[0].mean()


def test_rescoring_changes_the_best_path_and_preserves_log_likelihood_ratios():
    def make_arc(source, target, word, cost, *transitions):
        return LatticeArc(source, target, word, 0, cost, np.array(transitions, "<i4").tobytes())

    lattice = Lattice(
        [make_arc(0, 1, 7, 1, 1, 2), make_arc(0, 2, 9, 5, 3, 3, 3), make_arc(1, 2, 8, 1, 3), make_arc(2, 3, 0, 0)]
    )
    lattice.compute_log_likelihood_ratios(np.array([[0, -1, -1, -6]] * 3), np.arange(4))
    frames, transitions = lattice.get_frame_transitions()
    assert (frames.tolist(), transitions.tolist()) == ([0, 1, 0, 1, 2, 2], [1, 2, 3, 3, 3, 3])
    rescored, weights = lattice.add_log_likelihoods(2.0 * (transitions == 3)), DecodingWeights(1, 0)
    assert [arc.acoustic_cost for arc in rescored.arcs] == [1, -1, -1, 0]
    assert lattice.find_best_words(weights) == [7, 8]
    assert [
        (hypothesis.word, hypothesis.log_likelihood_ratio) for hypothesis in rescored.get_word_hypotheses(weights)
    ] == [(9, 6)]


@pytest.fixture(scope="session")
def unseen_speaker(data, kaldiwrap, build_once):
    """Return a model trained on three speakers, and a fourth speaker's 150 digits."""
    utterances = read_corpus([data / "digits/digits.tsv"]).utterances
    test_set = [utterance for utterance in utterances if utterance.speaker == utterances[0].speaker]

    def train_model(directory):
        write_table([utterance for utterance in utterances if utterance not in test_set], directory / "train.tsv")
        kaldiwrap("train", directory / "train.tsv", "--preset", "gmm", "-o", directory / "model")

    return build_once("three-speakers", train_model) / "model", test_set


def transcribe_texts(model, utterances, revisions):
    with Transcriber(model) as transcriber:
        options = replace(transcriber.manifest.beams, revisions=revisions)
        transcriber.manifest = replace(transcriber.manifest, beams=options)
        return [result.text for result in transcriber.transcribe_all(utterances)]


def test_adaptation_reduces_errors_on_an_unseen_speaker(unseen_speaker):
    model, test_set = unseen_speaker
    unadapted, rescored, decoded_again = (
        sum(
            text != utterance.text
            for text, utterance in zip(transcribe_texts(model, test_set, revisions), test_set, strict=True)
        )
        for revisions in (0, 1, 2)
    )
    assert decoded_again <= rescored < unadapted


def test_adaptation_is_independent_of_input_order_and_other_speakers(unseen_speaker):
    model, test_set = unseen_speaker
    others = [replace(utterance, id=f"other-{utterance.id}", speaker="other") for utterance in test_set]
    mixed = [utterance for pair in zip(test_set[::-1], others, strict=True) for utterance in pair]
    assert transcribe_texts(model, mixed, 1)[::2] == transcribe_texts(model, test_set, 1)[::-1]


def test_lattices_over_the_buffer_limit_are_adapted_in_batches(unseen_speaker, monkeypatch):
    model, test_set = unseen_speaker
    monkeypatch.setattr(multi_pass, "_MAX_BUFFERED_ARCS", 0)
    assert transcribe_texts(model, test_set, 1) == transcribe_texts(model, test_set, 0)
