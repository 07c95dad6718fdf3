from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.corpus import read_corpus
from kaldiwrap.decoding.frame_skipping import compute_skip_threshold, select_frame_indices
from kaldiwrap.decoding.gmm_model import GmmAcousticModel
from kaldiwrap.decoding.lattice import DecodingWeights, Lattice
from kaldiwrap.decoding.lattice_decoder import LatticeDecoder
from kaldiwrap.features.store import compute_temporary_features
from kaldiwrap.formats.lattice import LatticeArc
from kaldiwrap.lang.directory import Lang
from kaldiwrap.model.manifest import Manifest


def test_only_stationary_frames_are_skipped():
    frames = np.array([0, 0, 0, 0, 0, 4, 8, 12, 12, 12], np.float32)[:, None]
    assert select_frame_indices(frames, np.ones(1), 1).tolist() == [0, 2, 4, 5, 6, 7, 9]
    assert select_frame_indices(frames, np.full(1, 100), 1).tolist() == [0, 2, 4, 6, 8]
    assert select_frame_indices(frames, np.ones(1), 0).tolist() == list(range(10))


@given(st.integers(0, 300), st.integers(1, 40), st.floats(0, 10), st.sampled_from([0, 0.1, 1]))
def test_no_two_frames_in_a_row_are_dropped(count, dimension, threshold, spread):
    frames = spread * np.random.default_rng(count).normal(size=(count, dimension))
    indices = select_frame_indices(frames, np.ones(dimension), round(threshold, 3))
    assert indices[:1].tolist() == [0] * bool(count)
    assert set(np.diff(indices, append=count)) <= {1, 2}


@pytest.mark.parametrize(("frames", "threshold"), [(0, 0), (6, 0), (9, 0.19), (15, 0.32)])
def test_threshold_is_lower_for_fast_speech_and_ignores_silence(frames, threshold):
    phones = np.repeat([1, 5, 6, 1, 5], [200, frames, frames, 50, frames])
    assert compute_skip_threshold(phones, phones > 1) == threshold


def test_restoring_skipped_frames_gives_the_original_word_times():
    def make_arc(source, target, word, cost, *transitions):
        return LatticeArc(source, target, word, cost, 0, np.array(transitions, "<i4").tobytes())

    lattice = Lattice(
        [make_arc(0, 1, 7, 0, 1, 2), make_arc(0, 2, 9, 5, 3, 3, 3), make_arc(1, 2, 8, 0, 3), make_arc(2, 3, 0, 0)]
    )
    lattice.compute_log_likelihood_ratios(np.array([[0, -2, -9, -9], [0, -9, -4, -9], [0, -9, -9, -6]]), np.arange(4))
    restored = lattice.restore_skipped_frames(np.array([2, 1, 2]))
    assert restored.find_best_alignment(DecodingWeights()).tolist() == [1, 1, 2, 3, 3]
    hypotheses = [
        (word.word, word.start, word.end, word.log_likelihood_ratio)
        for word in restored.get_word_hypotheses(DecodingWeights())
    ]
    assert hypotheses == [(7, 0, 3, 3), (8, 3, 5, 6)]
    assert restored.arcs[1].transitions == np.full(5, 3, "<i4").tobytes()


@pytest.fixture(scope="module")
def phone_alignments(model, digits):
    """Return phone alignments of real speech from full decoding, frame skipping and the fast first pass."""
    manifest, acoustic_model = (Manifest.load(model), GmmAcousticModel(model / "am", Lang(model / "graph").silence_ids))
    with compute_temporary_features(manifest.front_end, read_corpus([digits / "test.tsv"]).utterances[::3]) as (
        features,
        keys,
    ):
        segments = [segment.frames for segment in acoustic_model.read_segments(features, keys)]
    alignments = []
    for skip_threshold in (0, 0.32):
        options = replace(manifest.beams, thinning=skip_threshold)
        with closing(LatticeDecoder(acoustic_model.path, model / "graph", options)) as decoder:
            alignments.append(
                [
                    acoustic_model.decode_adapted(
                        decoder, frames, acoustic_model.get_speaker_model(None)
                    ).find_best_alignment(DecodingWeights())
                    for frames in segments
                ]
            )
            first_pass = [acoustic_model.decode_first_pass(decoder, frames) for frames in segments]
    return [
        acoustic_model.transitions.phone_of[np.concatenate(transition_ids)]
        for transition_ids in (*alignments, first_pass)
    ]


def test_frame_skipping_and_first_pass_nearly_match_full_decoding(phone_alignments):
    full, skipped, first_pass = phone_alignments
    assert 0.9 < (skipped == full).mean() < 1
    assert (first_pass == full).mean() > 0.8
