import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.acoustic.adaptation.head import adapt_head
from kaldiwrap.acoustic.adaptation.mllr_map import AdaptationStats
from kaldiwrap.acoustic.head import EncoderHead
from kaldiwrap.acoustic.transition_model import TransitionModel
from kaldiwrap.decoding.encoder_model import upsample_embeddings
from kaldiwrap.errors import InputError
from kaldiwrap.features.encoder.store import load_index, save_shards, write_shard
from kaldiwrap.formats.archive import ScpIndex
from kaldiwrap.training.neural import trainer
from kaldiwrap.training.neural.examples import LabelledUtterance, TrainingExamples


def store_examples(directory, utterances, num_pdfs):
    """`utterances` holds the features, the pdfs and the weight of each."""
    save_shards(
        directory, [write_shard(directory, ((str(index), utterance[0]) for index, utterance in enumerate(utterances)))]
    )
    labelled = (
        LabelledUtterance(matrix, pdfs, weight)
        for matrix, (_, pdfs, weight) in zip(load_index(directory).values(), utterances, strict=True)
    )
    return TrainingExamples(labelled, utterances[0][0].shape[1], num_pdfs, directory / "pdfs")


@given(st.lists(st.integers(2, 200), min_size=1, max_size=8), st.floats(0, 0.9))
def test_chunks_pair_each_encoder_frame_with_its_pdf(tmp_path_factory, lengths, max_log_tempo):
    """Each feature holds the pdf of the MFCC frame on which it is centred."""
    alignments = np.split(np.arange(sum(lengths)), np.cumsum(lengths)[:-1])
    utterances = [(np.append(pdfs[::2], -1)[:, None], pdfs, 1) for pdfs in alignments]
    examples = store_examples(tmp_path_factory.mktemp("examples"), utterances, sum(lengths))
    features, pdfs = examples.draw_chunks(np.random.default_rng(0), 5, max_log_tempo)
    np.testing.assert_array_equal(features[..., 0], pdfs[..., 2])


def test_utterances_are_drawn_by_their_weights(tmp_path):
    utterances = [(np.zeros((2000, 1)), np.full(4000, pdf), weight) for pdf, weight in enumerate([1, 3])]
    _, pdfs = store_examples(tmp_path, utterances, 2).draw_chunks(np.random.default_rng(0), 1000)
    assert pdfs.mean() == pytest.approx(0.75, abs=0.04)


@given(st.integers(1, 30))
def test_upsampling_interpolates_between_encoder_frames(num_frames):
    times = 2 * np.arange(num_frames // 2 + 1, dtype=np.float32)[:, None]
    np.testing.assert_array_equal(upsample_embeddings(times, num_frames)[:, 0], np.arange(num_frames))


def draw_speech(random, means, count):
    """Return features around known means, and their pdfs, in runs of three steps."""
    pdfs = random.integers(len(means), size=count // 3).repeat(3)
    return (means[pdfs] + random.normal(size=(len(pdfs), means.shape[1]))).astype(np.float32), pdfs


def measure_accuracy(head, features, pdfs):
    return np.mean(head.compute_log_likelihoods(head.compute_embeddings(features)).argmax(axis=1) == pdfs)


@pytest.fixture(scope="module")
def synthetic_head(tmp_path_factory):
    random = np.random.default_rng(0)
    means = random.normal(0, 0.8, (12, 10))
    features, pdfs = draw_speech(random, means, 30_000)
    examples = store_examples(tmp_path_factory.mktemp("head"), [(features, pdfs.repeat(2), 1)], len(means))
    head = trainer.initialise_head(examples, width=64, depth=1)
    head_trainer = trainer.HeadTrainer(head, examples, augmentation_scale=0.2, seed=0)
    for index in range(100):
        head_trainer.train_batch(0.01 * (1 - index / 100))
    return trainer.estimate_embedding_statistics(head, examples), means


def test_a_head_is_as_accurate_as_the_true_framewise_classifier(synthetic_head):
    head, means = synthetic_head
    features, pdfs = draw_speech(np.random.default_rng(1), means, 3000)
    bayes_accuracy = np.mean(np.square(features[:, None] - means).sum(axis=2).argmin(axis=1) == pdfs)
    assert measure_accuracy(head, features, pdfs) >= bayes_accuracy > 0.5


def test_adaptation_halves_the_errors_on_shifted_means(synthetic_head):
    (head, means), random = synthetic_head, np.random.default_rng(2)
    shifted = means + random.normal(0, 0.8, means.shape)
    features, pdfs = draw_speech(random, shifted, 1200)
    posteriors = np.eye(len(means))[pdfs].T
    stats = AdaptationStats(posteriors.sum(axis=1), posteriors @ head.compute_embeddings(features))
    adapted = adapt_head(head, stats)
    test = draw_speech(random, shifted, 3000)
    assert 1 - measure_accuracy(adapted, *test) < (1 - measure_accuracy(head, *test)) / 2
    assert adapt_head(head, stats * 0) is head


def test_a_saved_head_round_trips_and_rejects_other_dimensions(synthetic_head, tmp_path):
    head, means = synthetic_head
    head.save(path := tmp_path / "head.npz")
    features, _ = draw_speech(np.random.default_rng(3), means, 30)
    loaded = EncoderHead.load(path, 10, 12)
    np.testing.assert_allclose(loaded.compute_embeddings(features), head.compute_embeddings(features), atol=0.02)
    for input_dim, num_pdfs in ((11, 12), (10, 13)):
        with pytest.raises(InputError, match="damaged"):
            EncoderHead.load(path, input_dim, num_pdfs)


def test_augmented_copies_have_a_pdf_for_each_frame(encoder_model):
    directory = encoder_model.with_name("model.work") / "augmentation"
    matrices, labels = load_index(directory), ScpIndex.load(directory / "pdfs.scp")
    assert {key.partition("/")[2] for key in labels} == {"copy", "word"}
    for key, pdfs in labels.read_entries(matrices):
        assert 0 <= 2 * matrices[key].num_rows - len(pdfs) <= 7
        assert pdfs.max() < TransitionModel.load(encoder_model / "am/final.mdl").num_pdfs
