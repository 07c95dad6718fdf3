import itertools
import json

import numpy as np
import pytest

from kaldiwrap.acoustic.codebooks import initialise_codebooks, update_codebooks
from kaldiwrap.acoustic.gaussians import GmmScorer, sort_frames
from kaldiwrap.acoustic.genones import cluster_pdfs
from kaldiwrap.acoustic.gmm import AmDiagGmm, GmmHmm, MixtureTying
from kaldiwrap.acoustic.gmm_stats import accumulate_gmm_stats
from kaldiwrap.errors import InputError
from kaldiwrap.formats.archive import encode_archive, parse_archive
from kaldiwrap.recipe.settings import Settings
from kaldiwrap.runtime.process import build_command, run_pipeline
from kaldiwrap.training.tying import get_codebook_class

CONFIG = 'preset = "gmm"\n'
CONFIG += 'schedule = ["mono", "lda", "ptm", "genones"]\nsteps.genones = {realign = [3], fmllr = [3]}\n'


@pytest.fixture(scope="module")
def tied(digits, kaldiwrap, build_once):
    def train_model(directory):
        (directory / "tied.toml").write_text(CONFIG)
        kaldiwrap("train", digits / "train.tsv", "-o", directory / "model", "--config", directory / "tied.toml")

    return build_once("tied-model", train_model) / "model"


def untie_gmm(gmm):
    """Return an equivalent untied GMM, with a copy of its codebook for every pdf."""
    rows = np.concatenate([np.r_[gmm.get_gaussian_slice(pdf)] for pdf in range(gmm.num_pdfs)])
    weights = gmm.tying.weights
    sizes = np.full(len(weights), weights.shape[1])
    return AmDiagGmm.from_moments(sizes, weights.ravel(), gmm.means[rows], gmm.variances[rows])


def test_tied_models_train_decode_adapt_and_stay_small(tied, digits, kaldiwrap, tmp_path):
    steps = json.loads((tied / "model.json").read_bytes())["training"]["steps"]
    for name in ("am-ptm", "am-genones"):
        assert steps[name]["likelihoods"][-1] > steps[name]["likelihoods"][0]
    kaldiwrap("adapt", tied, digits / "train.tsv", "-o", tmp_path / "adapted")
    for directory, options in ((tied, ["--mllr"]), (tmp_path / "adapted", [])):
        assert json.loads(kaldiwrap("evaluate", directory, digits / "test.tsv", "--json", *options).stdout)["wer"] < 6
        model = GmmHmm.load(directory / "am/final.mdl")
        model.save_with_gmm(untie_gmm(model.gmm), tmp_path / "untied")
        assert model.path.stat().st_size < (tmp_path / "untied").stat().st_size / 5


def test_a_saved_model_can_be_tied(model, digits, kaldiwrap, tmp_path):
    kaldiwrap("am", "tie", model, digits / "train.tsv", "-o", tmp_path / "tied", "--total", 256)
    assert GmmHmm.load(tmp_path / "tied/am/final.alimdl").gmm.tying.weights.shape[1] <= 32
    assert (tmp_path / "tied/am/final.mdl").stat().st_size < (model / "am/final.mdl").stat().st_size * 0.7
    assert json.loads(kaldiwrap("evaluate", tmp_path / "tied", digits / "test.tsv", "--json").stdout)["wer"] < 6


def test_tied_log_likelihoods_match_kaldi_on_the_untied_copy(tied, tmp_path):
    model = GmmHmm.load(tied / "am/final.mdl")
    model.save_with_gmm(untie_gmm(model.gmm), tmp_path / "untied")
    frames = model.gmm.means[::3] + np.float32(0.5)
    program = build_command("gmm-compute-likes", tmp_path / "untied", "ark:-", "ark:-")
    expected = parse_archive(run_pipeline(program, stdin=encode_archive([("a", frames)])))["a"]
    np.testing.assert_allclose(GmmScorer(model.gmm).compute_log_likelihoods(frames), expected, atol=0.005)


def test_em_recovers_a_shared_codebook_and_each_pdfs_weights():
    rng = np.random.default_rng(0)
    means, weights = np.array([[-4.0, 0], [0, 4], [4, 0]]), np.array([[0.7, 0.3, 0], [0.1, 0.2, 0.7]])
    pdfs = np.repeat([0, 1], 4000)
    components = np.concatenate([rng.choice(3, 4000, p=pdf_weights) for pdf_weights in weights])
    aligned, _ = sort_frames((means[components] + rng.normal(size=(8000, 2))).astype(np.float32), pdfs)
    pdf_to_codebook = np.zeros(2, int)
    gmm = AmDiagGmm.from_codebooks(
        MixtureTying(pdf_to_codebook, np.full((2, 3), 1 / 3)), means / 3, np.full((3, 2), 9.0)
    )
    likelihoods = []
    for _ in range(15):
        stats = accumulate_gmm_stats(gmm, aligned, np.array([8000]))
        gmm = update_codebooks(gmm, pdf_to_codebook, stats.moments, stats.occupancies)
        likelihoods.append(stats.log_likelihood)
    assert np.diff(likelihoods).min() > -0.1
    np.testing.assert_allclose(gmm.means, means, atol=0.1)
    np.testing.assert_allclose(gmm.variances, 1, atol=0.1)
    np.testing.assert_allclose(gmm.tying.weights, weights, atol=0.03)


@pytest.mark.parametrize("size", [2, 7])
def test_initialisation_merges_or_copies_gaussians_and_preserves_pdf_means(size):
    means = np.array([[0.0], [0.2], [10], [10.2]])
    source = AmDiagGmm.from_moments(np.array([2, 2]), np.full(4, 0.5), means, np.ones((4, 1)))
    initialised = initialise_codebooks(source, [np.array([900.0, 700]), np.array([800.0, 600])], np.zeros(2, int), size)
    assert initialised.sizes.tolist() == [size]
    np.testing.assert_allclose(initialised.tying.weights @ initialised.means[:, 0], [0.1, 10.1], atol=0.25)


@pytest.mark.parametrize("count", [1, 3, 5, 9, 20])
def test_genones_match_a_brute_force_search(count):
    rng = np.random.default_rng(count)
    occupancies, pdf_to_codebook = rng.gamma(0.5, 30, (12, 6)), np.arange(12) % 3

    def compute_entropy(group):
        counts = occupancies[group].sum(axis=0)
        return -counts @ np.log(counts / counts.sum())

    groups = [[pdf] for pdf in range(12)]
    while len(groups) > max(count, 3):
        pairs = [(a, b) for a, b in itertools.combinations(groups, 2) if pdf_to_codebook[a[0]] == pdf_to_codebook[b[0]]]
        a, b = min(pairs, key=lambda pair: compute_entropy(pair[0] + pair[1]) - sum(map(compute_entropy, pair)))
        groups = [group for group in groups if group not in (a, b)] + [sorted(a + b)]
    genones = cluster_pdfs(pdf_to_codebook, occupancies, count)
    assert sorted(np.flatnonzero(genones == genone).tolist() for genone in set(genones)) == sorted(groups)


def test_codebook_classes_span_languages_only_when_enabled():
    assert get_codebook_class("m@en", True) == get_codebook_class("ŋ@sv", True) != get_codebook_class("s@en", True)
    assert get_codebook_class("m@en", False) == get_codebook_class("n@en", False) != get_codebook_class("m@sv", False)
    assert get_codebook_class("SIL", True) != get_codebook_class("SPN", True)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ('schedule = ["mono", "genones"]', "tied by phone class"),
        ('schedule = ["ptm"]', "a step before it"),
        ('schedule = ["mono", "ptm"]\nsteps.ptm.mllt = [1]', "cannot have mllt"),
        ('schedule = ["mono", "ptm"]\nsteps.ptm.new_tree = true', "no new_tree"),
        ('schedule = ["mono", "ptm"]\nsteps.ptm.codebooks.across_languages = false', "phones.apart"),
    ],
)
def test_impossible_schedules_are_refused(tmp_path, config, message):
    (tmp_path / "c.toml").write_text(config)
    with pytest.raises(InputError, match=message):
        Settings.load(config=tmp_path / "c.toml")
