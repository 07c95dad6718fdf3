import io

import numpy as np

from kaldiwrap.acoustic.adaptation.mllr_map import AdaptationStats, MllrEstimator, estimate_map_means
from kaldiwrap.acoustic.gmm import AmDiagGmm, GmmHmm
from kaldiwrap.formats.binary import read_array
from kaldiwrap.runtime.process import build_command, run_pipeline


def test_map_means_match_gmm_est_map(speaker, tmp_path):
    model = speaker.model
    run_pipeline(build_command("gmm-acc-stats-ali", model.path, speaker.feats, speaker.ali, tmp_path / "acc"))
    options = {"update_flags": "m", "mean_tau": 5}
    run_pipeline(build_command("gmm-est-map", model.path, tmp_path / "acc", tmp_path / "expected", **options))
    expected = GmmHmm.load(tmp_path / "expected").gmm.means
    actual = estimate_map_means(
        model.gmm.means, AdaptationStats.from_frames(model.gmm, speaker.frames, speaker.pdfs), 5
    )
    assert np.abs(expected - model.gmm.means).max() > 0.5
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_the_mllr_transform_matches_gmm_est_regtree_mllr(speaker, tmp_path):
    model, tree = speaker.model, tmp_path / "regtree"
    run_pipeline(build_command("gmm-make-regtree", model.path, tree, max_leaves=1))
    output = run_pipeline(build_command("gmm-est-regtree-mllr", model.path, speaker.feats, speaker.post, tree, "ark:-"))
    expected = read_array(io.BytesIO(output.partition(b"<XFORM> ")[2]))
    actual = MllrEstimator(model.gmm, 0).estimate_transform(
        AdaptationStats.from_frames(model.gmm, speaker.frames, speaker.pdfs)
    )
    assert np.abs(expected - np.eye(40, 41)).max() > 0.1
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_saving_a_loaded_model_reproduces_kaldis_bytes(speaker, tmp_path):
    speaker.model.save_with_gmm(speaker.model.gmm, tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == speaker.model.path.read_bytes()


def test_mllr_adapts_unobserved_means_and_its_prior_is_the_identity():
    rng = np.random.default_rng(0)
    means = 3 * rng.normal(size=(60, 4))
    gmm = AmDiagGmm.from_moments(np.ones(60, int), np.ones(60), means, np.full((60, 4), 0.2))
    true_means = means @ (np.eye(4) + 0.3 * rng.normal(size=(4, 4))) + 2
    pdfs = rng.integers(30, size=6000)
    frames = (true_means[pdfs] + rng.normal(scale=0.4, size=(6000, 4))).astype(np.float32)
    stats = AdaptationStats.from_frames(gmm, frames, pdfs)
    np.testing.assert_allclose(MllrEstimator(gmm, 1).estimate_means(stats)[30:], true_means[30:], atol=0.1)
    np.testing.assert_allclose(
        MllrEstimator(gmm, 200).estimate_means(AdaptationStats.zeros(*means.shape)), means, atol=1e-3
    )
