"""NumPy implementations compared with the Kaldi programs that they replace, on real aligned speech."""

from types import SimpleNamespace

import numpy as np
import pytest

from kaldiwrap.acoustic.adaptation.fmllr import FmllrEstimator, SpeakerFrames
from kaldiwrap.acoustic.feature_transforms import accumulate_mllt_stats, estimate_mllt
from kaldiwrap.acoustic.gaussians import GmmScorer, sort_frames
from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.acoustic.gmm_stats import GmmStats, accumulate_gmm_stats, reestimate_gmm, smooth_variances
from kaldiwrap.acoustic.lda import LdaStats, estimate_lda
from kaldiwrap.errors import InputError
from kaldiwrap.features.store import FeatureStore
from kaldiwrap.formats.archive import ScpIndex, parse_archive
from kaldiwrap.formats.binary import load_matrix
from kaldiwrap.runtime.process import build_command, run_pipeline


@pytest.fixture(scope="module")
def speech(model, tmp_path_factory):
    work_directory, directory = model.with_name("model.work"), tmp_path_factory.mktemp("aligned")
    stage_directory, store = work_directory / "am-lda", FeatureStore(work_directory / "features")
    index = ScpIndex.load(stage_directory / "ali.scp")
    alignments = dict(index.read_entries(index))
    frames = dict(store.read_projected(alignments, load_matrix(stage_directory / "final.mat")))
    ScpIndex.write_archive(directory / "feats", frames.items())
    run_pipeline(build_command("ali-to-post", f"scp:{stage_directory}/ali.scp", f"ark:{directory}/post"))
    transitions, gmm_hmm = np.concatenate(list(alignments.values())), GmmHmm.load(stage_directory / "final.mdl")
    return SimpleNamespace(
        model=gmm_hmm,
        by_key=frames,
        frames=np.concatenate(list(frames.values())),
        transitions=transitions,
        pdfs=gmm_hmm.pdf_of[transitions],
        feats=f"ark:{directory}/feats",
        ali=f"scp:{stage_directory}/ali.scp",
        post=f"ark:{directory}/post",
    )


def test_transition_ids_map_to_kaldis_pdfs_and_phones(speech):
    pdfs = run_pipeline(build_command("ali-to-pdf", speech.model.path, speech.ali, "ark:-"))
    phones = run_pipeline(build_command("ali-to-phones", speech.model.path, speech.ali, "ark:-", per_frame=True))
    for expected, actual in ((pdfs, speech.model.pdf_of), (phones, speech.model.phone_of)):
        assert np.concatenate(list(parse_archive(expected).values())).tolist() == actual[speech.transitions].tolist()


def test_log_likelihoods_match_gmm_compute_likes(speech):
    archive = parse_archive(run_pipeline(build_command("gmm-compute-likes", speech.model.path, speech.feats, "ark:-")))
    expected, gmm = np.concatenate(list(archive.values())), speech.model.gmm
    np.testing.assert_allclose(GmmScorer(gmm).compute_log_likelihoods(speech.frames), expected, atol=0.005)
    approximation_error = expected - GmmScorer(gmm, max_approximation=True).compute_log_likelihoods(speech.frames)
    assert approximation_error.min() > -0.005
    assert (approximation_error <= np.log(gmm.sizes) + 0.005).all()


def test_batched_statistics_give_the_model_that_gmm_acc_stats_ali_gives(speech, tmp_path):
    model = speech.model
    run_pipeline(build_command("gmm-acc-stats-ali", model.path, speech.feats, speech.ali, tmp_path / "acc"))
    run_pipeline(build_command("gmm-est", model.path, tmp_path / "acc", tmp_path / "expected"))
    halves = [
        accumulate_gmm_stats(
            model.gmm,
            sort_frames(speech.frames[half], speech.pdfs[half])[0],
            np.bincount(speech.transitions[half], minlength=len(model.pdf_of)),
        )
        for half in (slice(5000), slice(5000, None))
    ]
    reestimate_gmm(model, halves[0] + halves[1], tmp_path / "actual")

    actual, expected = (GmmHmm.load(tmp_path / name).gmm for name in ("actual", "expected"))
    assert actual.sizes.tolist() == expected.sizes.tolist()
    assert actual.sizes.max() > 1
    np.testing.assert_allclose(actual.weights, expected.weights, atol=1e-5)
    assert (np.abs(actual.means - expected.means) / np.sqrt(expected.variances)).max() < 1e-3
    np.testing.assert_allclose(actual.variances, expected.variances, rtol=1e-3)
    transitions = [
        (tmp_path / name).read_bytes().partition(b"</TransitionModel>")[0] for name in ("actual", "expected")
    ]
    assert transitions[0] == transitions[1]


def test_lda_matches_est_lda(speech, tmp_path):
    run_pipeline(build_command("acc-lda", speech.model.path, speech.feats, speech.post, tmp_path / "acc"))
    run_pipeline(build_command("est-lda", tmp_path / "lda", tmp_path / "acc", dim=10))
    stats = LdaStats.from_frames(sort_frames(speech.frames, speech.pdfs)[0], len(speech.model.gmm.sizes))
    actual, expected = estimate_lda(stats, 10), load_matrix(tmp_path / "lda")
    signs = np.sign((actual * expected).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(actual * signs, expected, atol=2e-3)


def test_mllt_reaches_the_objective_of_est_mllt(speech, tmp_path):
    run_pipeline(
        build_command("gmm-acc-mllt", speech.model.path, speech.feats, speech.post, tmp_path / "acc", rand_prune=0)
    )
    run_pipeline(build_command("est-mllt", tmp_path / "mllt", tmp_path / "acc"))
    stats = accumulate_mllt_stats(speech.model.gmm, speech.frames, speech.pdfs)

    def compute_objective(matrix):
        quadratic_term = np.einsum("ij,ijk,ik", matrix, stats.quadratic, matrix)
        return np.linalg.slogdet(matrix)[1] - quadratic_term / stats.count / 2

    actual, expected, baseline = map(
        compute_objective, (estimate_mllt(stats), load_matrix(tmp_path / "mllt"), np.eye(40))
    )
    assert expected > baseline + 0.1
    assert actual - baseline == pytest.approx(expected - baseline, rel=0.05)


def test_fmllr_matches_gmm_est_fmllr(speech, tmp_path):
    keys = list(speech.by_key)[:100]
    (tmp_path / "spk2utt").write_text(f"all {' '.join(keys)}\n")
    program = build_command(
        "gmm-est-fmllr", speech.model.path, speech.feats, speech.post, "ark:-", spk2utt=f"ark:{tmp_path}/spk2utt"
    )
    num_frames = sum(len(speech.by_key[key]) for key in keys)
    fmllr = FmllrEstimator(speech.model.gmm, prior_frames=0, num_iterations=40)
    (actual,) = fmllr.estimate_transforms([SpeakerFrames(speech.frames[:num_frames], speech.pdfs[:num_frames])])
    np.testing.assert_allclose(actual, parse_archive(run_pipeline(program))["all"], atol=2e-3)


def test_fmllr_with_almost_no_speech_stays_near_the_identity(speech):
    (transform,) = FmllrEstimator(speech.model.gmm, prior_frames=1e6).estimate_transforms(
        [SpeakerFrames(speech.frames[:9], speech.pdfs[:9])]
    )
    np.testing.assert_allclose(transform, np.eye(40, 41), atol=2e-3)


def test_smoothing_moves_variances_and_leaves_means():
    # Ten frames with mean 1 and variance 1, and thirty with mean 0 and variance 5: the mean variance is 4.
    stats = GmmStats(np.zeros(1, int), np.array([[10.0, 20, 10], [0, 150, 30]]), 0)
    sums, squares, counts = smooth_variances(stats, 10).moments.T
    assert (sums / counts).tolist() == [1, 0]
    assert squares / counts - (sums / counts) ** 2 == pytest.approx([2.5, 4.75])


@pytest.mark.parametrize("fraction", [0, 0.001, 0.02, 0.5, 0.9999])
def test_a_truncated_model_is_refused(speech, tmp_path, fraction):
    content = speech.model.path.read_bytes()
    (tmp_path / "cut.mdl").write_bytes(content[: int(fraction * len(content))])
    with pytest.raises(InputError, match=r"cut\.mdl: is damaged"):
        GmmHmm.load(tmp_path / "cut.mdl")
