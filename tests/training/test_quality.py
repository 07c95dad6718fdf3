"""State ranks, quality classes and Gaussian allocation."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.acoustic.gaussians import GmmScorer
from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.acoustic.mixture_sizes import allocate_proportionally
from kaldiwrap.acoustic.state_quality import StateQuality, rank_frames
from kaldiwrap.errors import InputError
from kaldiwrap.features.store import FeatureStore
from kaldiwrap.formats.archive import ScpIndex, encode_archive, parse_archive
from kaldiwrap.formats.binary import load_matrix
from kaldiwrap.recipe.inspection import state_qualities
from kaldiwrap.recipe.resizing import resize_model
from kaldiwrap.runtime.process import build_command, run_pipeline
from kaldiwrap.training.gaussian_allocation import GaussianAllocation
from kaldiwrap.training.schedule import TrainingStep

QUALITY = StateQuality(frame_counts=np.array([100, 100, 1000, 0, 100]), top_n_counts=np.array([90, 50, 500, 0, 70]))


def test_ranks_match_sorted_gmm_compute_likes(model):
    step_directory = model.with_name("model.work") / "am-lda"
    index, gmm_hmm = ScpIndex.load(step_directory / "ali.scp"), GmmHmm.load(step_directory / "final.mdl")
    alignments = dict(index.read_entries(list(index)[::4]))
    frames = dict(
        FeatureStore(step_directory.with_name("features")).read_projected(
            alignments, load_matrix(step_directory / "final.mat")
        )
    )
    output = run_pipeline(
        build_command("gmm-compute-likes", gmm_hmm.path, "ark:-", "ark:-"), stdin=encode_archive(frames.items())
    )
    log_likelihoods = np.concatenate(list(parse_archive(output).values()))
    pdfs = gmm_hmm.pdf_of[np.concatenate(list(alignments.values()))]
    expected = np.array([list(np.argsort(-row)).index(pdf) + 1 for row, pdf in zip(log_likelihoods, pdfs, strict=True)])
    is_untied = np.sort(np.abs(log_likelihoods - log_likelihoods[np.arange(len(pdfs)), pdfs, None]))[:, 1] > 0.005

    ranked = rank_frames(GmmScorer(gmm_hmm.gmm), np.concatenate(list(frames.values())), pdfs)
    assert is_untied.mean() > 0.98
    assert expected.max() > 3
    assert ranked.ranks[is_untied].tolist() == expected[is_untied].tolist()
    quality = StateQuality.from_ranks(pdfs[is_untied], ranked.ranks[is_untied], 2, log_likelihoods.shape[1])
    for pdf in set(pdfs[is_untied]):
        assert quality.top_n_fractions[pdf] == pytest.approx((expected[is_untied & (pdfs == pdf)] <= 2).mean())


@pytest.mark.parametrize(
    ("allocation", "budget", "sizes"),
    [
        (GaussianAllocation(quantiles=(0.2,), gaussians=(28, 11)), None, [11, 11, 28, 11, 11]),
        (GaussianAllocation(thresholds=(0.7, 0.95), gaussians=(9, 4, 1)), None, [4, 9, 9, 1, 4]),
        (GaussianAllocation(quantiles=(0.4,), gaussians=(2, 1)), 21, [3, 6, 6, 3, 3]),
        (GaussianAllocation(), 13, [2, 3, 5, 1, 2]),
    ],
)
def test_worse_states_get_more_gaussians(allocation, budget, sizes):
    assert allocation.compute_mixture_sizes(QUALITY, budget).tolist() == sizes


@given(st.lists(st.floats(0.01, 100), min_size=1, max_size=30), st.integers(1, 500))
def test_allocation_sums_to_the_budget_and_follows_the_weights(weights, total):
    sizes = allocate_proportionally(np.array(weights), total)
    assert sizes.sum() == max(total, len(weights))
    assert sizes.min() >= 1
    assert np.diff(sizes[np.argsort(weights)]).min(initial=0) >= -1


@pytest.mark.parametrize(
    ("build_settings", "message"),
    [
        (lambda: GaussianAllocation(quantiles=(25,), gaussians=(28, 11)), "between 0 and 1"),
        (lambda: GaussianAllocation(quantiles=(0.25,), gaussians=(28,)), "for each class"),
        (lambda: GaussianAllocation(quantiles=(0.2,), thresholds=(0.5,)), "not both"),
        (lambda: TrainingStep(quality=GaussianAllocation()), "needs growth_passes"),
        (
            lambda: TrainingStep(quality=GaussianAllocation(), gaussians_per_state=4, growth_passes=2),
            "cannot be combined with",
        ),
    ],
)
def test_contradictory_settings_are_reported(build_settings, message):
    with pytest.raises(InputError, match=message):
        build_settings()


def test_the_report_counts_every_frame_and_puts_the_worst_first(kaldiwrap, model, digits):
    states, problems = state_qualities(model, [digits / "test.tsv"], top=1)
    qualities = [state.quality for state in states]
    assert not problems
    assert qualities == sorted(qualities)
    assert 0.5 < np.median(qualities) < 1
    assert {"s", "n", "SIL"} <= {state.phone for state in states}
    assert 4500 < sum(state.frames["en"] for state in states) < 5500
    report = kaldiwrap("am", "quality", model, digits / "test.tsv", "--top", 1).stdout
    worst = next(state for state in states if state.frames["en"] >= 20)
    assert report.split("\n\n")[1].splitlines()[2].split("|")[1].strip() == str(worst.pdf)


def test_resizing_by_class_gives_those_sizes_and_a_working_model(kaldiwrap, model, digits, tmp_path):
    classes = ["--quantile", 0.25, "--gaussians", 7, "--gaussians", 2]
    kaldiwrap("am", "resize", model, digits / "train.tsv", "-o", tmp_path / "new", *classes)
    for name in ("final.mdl", "final.alimdl"):
        sizes = GmmHmm.load(tmp_path / "new/am" / name).gmm.sizes
        assert sorted(set(sizes)) == [2, 7]
        assert (sizes == 7).sum() == round(len(sizes) / 4)
    assert json.loads(kaldiwrap("evaluate", tmp_path / "new", digits / "test.tsv", "--json").stdout)["wer"] < 6


def test_resizing_on_too_little_speech_is_rejected(model, digits, tmp_path):
    with pytest.raises(InputError, match="give its training corpus"):
        resize_model(model, [digits / "test.tsv"], tmp_path / "new", per_state=2)
    assert not (tmp_path / "new").exists()
