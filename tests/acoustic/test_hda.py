import numpy as np
import pytest

from kaldiwrap.acoustic.gaussians import SortedFrames
from kaldiwrap.acoustic.hda import HdaStats, estimate_hda
from kaldiwrap.acoustic.lda import LdaStats, estimate_lda
from kaldiwrap.runtime.executor import using_jobs


def build_sorted_frames(classes):
    return SortedFrames(np.float32(np.concatenate(classes)), np.array([len(class_frames) for class_frames in classes]))


def compute_lda(frames, dimension, basis=None):
    return estimate_lda(LdaStats.from_frames(frames, len(frames.counts)), dimension, basis)


def generate_heteroscedastic_classes(num_classes=150, dim=7):
    rng = np.random.default_rng(0)
    mixing_matrices = np.eye(dim) + 0.4 * rng.normal(size=(num_classes, dim, dim))
    return [rng.normal(size=(60, dim)) @ mixing_matrix + rng.normal(size=dim) for mixing_matrix in mixing_matrices]


def test_the_objective_matches_the_paper_and_its_gradient_matches_finite_differences():
    frames, rng = generate_heteroscedastic_classes(), np.random.default_rng(1)
    covariances = np.array([np.cov(class_frames.T, bias=True) for class_frames in frames])
    between = np.cov(np.array([class_frames.mean(axis=0) for class_frames in frames]).T, bias=True)
    stats = HdaStats(rng.dirichlet(np.ones(len(frames))), covariances, between)
    point = rng.normal(size=(3, 7))

    def compute_reference_objective(projection):
        within = [np.log(np.linalg.det(projection @ covariance @ projection.T)) for covariance in covariances]
        return np.log(np.linalg.det(projection @ between @ projection.T)) - stats.class_weights @ within

    value, gradient = stats.compute_objective(point)
    steps = 1e-5 * np.eye(point.size).reshape(-1, *point.shape)
    assert value == pytest.approx(compute_reference_objective(point))
    np.testing.assert_allclose(
        gradient.ravel(),
        [
            (compute_reference_objective(point + step) - compute_reference_objective(point - step)) / 2e-5
            for step in steps
        ],
        atol=1e-6,
    )


def test_hda_beats_lda_when_class_covariances_differ():
    """One class has a large variance along the most discriminative axis, so LDA discards that axis."""
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0]

    def generate_classes():
        return [
            (rng.normal(size=(2000, 3)) * [20 if label == 3 else 0.15, 3, 1] + [label, label, 0]) @ rotation
            for label in range(8)
        ]

    def compute_error_rate(projection):
        train_values, test_values = ((np.array(dataset) @ projection.T)[..., 0] for dataset in (train, test))
        mean, variance = train_values.mean(axis=1), train_values.var(axis=1)
        predictions = ((test_values[..., None] - mean) ** 2 / variance + np.log(variance)).argmin(axis=2)
        return (predictions != np.arange(8)[:, None]).mean()

    train, test = generate_classes(), generate_classes()
    assert compute_error_rate(compute_lda(build_sorted_frames(train), 1)) > 0.5
    assert compute_error_rate(estimate_hda(build_sorted_frames(train), 1, prior_frames=1)) < 0.1


def test_hda_equals_lda_when_class_covariances_are_equal():
    rng = np.random.default_rng(0)
    base_frames = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6))
    frames = build_sorted_frames([base_frames + rng.normal(size=6) for _ in range(20)])
    np.testing.assert_allclose(np.abs(estimate_hda(frames, 3)), np.abs(compute_lda(frames, 3)), atol=0.02)


@pytest.mark.parametrize("dimension", [4, 7])
def test_few_tiny_and_empty_classes_still_give_unit_variance(dimension):
    first, second, third = generate_heteroscedastic_classes(3)
    classes = [first, first[:0], second[:1], third]
    projection = estimate_hda(build_sorted_frames(classes), dimension)
    offsets = (
        np.concatenate([class_frames - class_frames.mean(axis=0) for class_frames in classes if len(class_frames)])
        @ projection.T
    )
    np.testing.assert_allclose(offsets.T @ offsets / len(offsets), np.eye(dimension), atol=0.01)


def test_the_job_count_changes_nothing():
    results = []
    for num_jobs in (1, 3):
        with using_jobs(num_jobs):
            results.append(estimate_hda(build_sorted_frames(generate_heteroscedastic_classes()), 3).tolist())
    assert results[0] == results[1]


def test_lda_within_a_basis_equals_lda_of_the_projected_frames():
    classes, basis = generate_heteroscedastic_classes(), np.random.default_rng(2).normal(size=(4, 7))
    expected = compute_lda(build_sorted_frames([class_frames @ basis.T for class_frames in classes]), 2) @ basis
    np.testing.assert_allclose(np.abs(compute_lda(build_sorted_frames(classes), 2, basis)), np.abs(expected), atol=1e-3)
