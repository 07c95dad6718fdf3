"""The updates of a training step: flat start, LDA, HDA, tree building, MLLT and EM re-estimation.

A function that returns a model has also written it to `final.mdl`.
"""

import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from kaldiwrap.acoustic import alignment, tree
from kaldiwrap.acoustic.feature_transforms import TransformStats, accumulate_mllt_stats, estimate_mllt
from kaldiwrap.acoustic.gaussians import compute_gaussian_posteriors, sort_frames
from kaldiwrap.acoustic.gmm import AmDiagGmm, GmmHmm
from kaldiwrap.acoustic.gmm_stats import GmmStats, accumulate_gmm_stats, reestimate_gmm, smooth_variances
from kaldiwrap.acoustic.hda import estimate_hda
from kaldiwrap.acoustic.lda import LdaStats, estimate_lda
from kaldiwrap.formats.archive import ScpIndex
from kaldiwrap.formats.binary import Floats, Ints, save_matrix
from kaldiwrap.lang.directory import Lang
from kaldiwrap.runtime.executor import distributed_map, distributed_sum, make_temporary_path
from kaldiwrap.runtime.process import build_command, run_pipeline
from kaldiwrap.training.blocks import BlockUpdate, SortedBlock, TrainingBlock, sample_rows
from kaldiwrap.training.bootstrap import SeedModel, align_with_seed_model, load_alignment_model
from kaldiwrap.training.data import TrainingData

# Transforms have few parameters, so a sample of the frames estimates them as well as all frames would.
_MAX_LDA_FRAMES = 200_000
_MAX_HDA_FRAMES = 500_000
_MAX_MLLT_FRAMES = 80_000
_FLAT_START_UTTERANCES = 50


def initialise_flat_start(data: TrainingData, seed_model: SeedModel | None) -> GmmHmm:
    keys, path = list(data.transcripts), data.directory / "final.mdl"
    sample = data.features.read_projected(keys[:: math.ceil(len(keys) / _FLAT_START_UTTERANCES)], data.lda_matrix)
    tree.init_monophone_model(data.directory / "tree", path, data.lang, len(data.lda_matrix), sample)
    model = GmmHmm.load(path)
    data.prepare_graph_compilation(model, keys)()
    if seed_model:
        align_with_seed_model(seed_model, model, data)
    return model


def initialise_from_model(previous_directory: Path, data: TrainingData, beam: float, adapt: bool) -> GmmHmm:
    """Copy the model in `previous_directory`, and align the utterances that have no alignment yet."""
    data.load_previous(previous_directory)
    for name in ("final.mdl", "tree"):
        shutil.copyfile(previous_directory / name, data.directory / name)
    model = GmmHmm.load(data.directory / "final.mdl")
    unaligned_keys = data.unaligned_keys
    data.prepare_graph_compilation(model, unaligned_keys)()
    if (previous_directory / "final.alimdl").exists() and not data.transforms:  # Unseen speakers.
        data.update_blocks(load_alignment_model(previous_directory), unaligned_keys, beam, sort=False)
        data.update_blocks(model, adapt=True, sort=False)
    data.update_blocks(model, unaligned_keys, beam, adapt, sort=False)
    return model


def update_lda(model: GmmHmm, data: TrainingData, dimension: int, basis: Floats) -> None:
    """Estimate LDA on `basis` times the spliced features. This changes the features, so it invalidates `model`."""
    stride = max(2, math.ceil(data.frame_count / _MAX_LDA_FRAMES))
    stats = distributed_sum(partial(_accumulate_lda_stats, model, data.lang, stride), data.blocks)
    data.lda_matrix, data.transforms = estimate_lda(stats, dimension, basis), ScpIndex()


def _accumulate_lda_stats(model: GmmHmm, lang: Lang, stride: int, block: TrainingBlock) -> LdaStats:
    alignments, frames = {}, {}
    for key, transitions, spliced in _sample_speech_frames(model, lang, stride, block, block.keys):
        alignments[key], frames[key] = transitions, spliced
    sample = block.sort_by_pdf(model, alignments, frames, block.lda_matrix.shape[1]).aligned
    return LdaStats.from_frames(sample, model.gmm.num_pdfs)


def _sample_speech_frames(
    model: GmmHmm, lang: Lang, stride: int, block: TrainingBlock, keys: Sequence[str]
) -> Iterator[tuple[str, Ints, Floats]]:
    """Yield each aligned key with the transition IDs and spliced features of every `stride`th speech frame."""
    is_speech, alignments = model.is_speech(lang.silence_ids), block.read_alignments(keys)
    for key, spliced in block.features.read_projected(alignments, None):
        rows = sample_rows(np.flatnonzero(is_speech[alignments[key]]), stride, block.weights.get(key, 1))
        yield key, alignments[key][rows], spliced[rows]


def update_hda(model: GmmHmm, data: TrainingData, dimension: int, basis: Floats, by_gaussian: bool) -> None:
    """Estimate HDA as `update_lda` does LDA. The classes are Gaussians if `by_gaussian`, and otherwise pdfs."""
    stride = math.ceil(data.frame_count / _MAX_HDA_FRAMES)
    samples = distributed_map(partial(_sample_hda_frames, model, data.lang, basis, stride, by_gaussian), data.blocks)
    frames, labels = map(np.concatenate, zip(*samples, strict=True))
    data.lda_matrix, data.transforms = estimate_hda(sort_frames(frames, labels)[0], dimension) @ basis, ScpIndex()


def _sample_hda_frames(
    model: GmmHmm, lang: Lang, basis: Floats, stride: int, by_gaussian: bool, block: TrainingBlock
) -> tuple[Floats, Ints]:
    """Return frames of shape (num_frames, len(basis)), and their class labels."""
    frames, projected = [basis.T[:0]], {}
    alignments: list[Ints] = [np.empty(0, np.int32)]
    keys = block.exclude_held_out(block.keys)
    for key, transitions, spliced in _sample_speech_frames(model, lang, stride, block, keys):
        alignments.append(transitions)
        projected[key] = spliced @ block.lda_matrix.T
        frames.append(spliced @ basis.T)
    labels = model.pdf_of[np.concatenate(alignments)]
    if by_gaussian and len(labels):
        labels = _find_best_gaussians(model, np.concatenate(list(block.apply_fmllr(projected).values())), labels)
    return np.concatenate(frames), labels


def _find_best_gaussians(model: GmmHmm, frames: Floats, pdfs: Ints) -> Ints:
    sorted_frames, rows = sort_frames(frames, pdfs)
    gaussian_ids = np.empty(len(frames), np.intp)
    for group in compute_gaussian_posteriors(model.gmm, sorted_frames):
        gaussian_ids[rows[group.frames]] = group.gaussians.start + group.posteriors.argmax(axis=0)
    return gaussian_ids


def build_tree(model: GmmHmm, data: TrainingData, num_leaves: int) -> GmmHmm:
    old_model_path, tree_path = model.path.rename(data.scratch_directory / "previous.mdl"), data.directory / "tree"
    stats_paths = distributed_map(partial(_accumulate_tree_stats, old_model_path, data.lang), data.blocks)
    tree.build_tree(tree_path, model.path, data.lang, [path for path in stats_paths if path], num_leaves)
    conversion_job = partial(_convert_alignments, old_model_path, model.path, tree_path)
    data.apply_updates(distributed_map(conversion_job, data.blocks))
    data.graphs = ScpIndex()
    return GmmHmm.load(model.path)


def _accumulate_tree_stats(model_path: Path, lang: Lang, block: TrainingBlock) -> Path | None:
    aligned_keys = [key for key in block.exclude_held_out(block.keys) if key in block.alignments]
    if not (keys := block.resample_keys(aligned_keys)):
        return None
    features = block.apply_fmllr(block.read_features(keys))
    stats_path = make_temporary_path(block.scratch_directory / "contexts")
    entries = ((key, features[key]) for key in keys)
    return tree.accumulate_tree_stats(stats_path, model_path, lang, block.alignment_archive, entries)


def _convert_alignments(old_model_path: Path, model_path: Path, tree_path: Path, block: TrainingBlock) -> BlockUpdate:
    old_alignments = block.read_alignments(block.keys).items()
    return block.write_alignments(alignment.convert_alignments(old_model_path, model_path, tree_path, old_alignments))


def update_mllt(model: GmmHmm, data: TrainingData) -> GmmHmm:
    stride = math.ceil(data.frame_count / _MAX_MLLT_FRAMES)
    speech_pdfs = np.unique(model.pdf_of[model.is_speech(data.lang.silence_ids)])
    mllt = estimate_mllt(data.sum_over_sorted_blocks(partial(_accumulate_mllt_stats, model.gmm, speech_pdfs, stride)))
    save_matrix(data.scratch_directory / "mllt.mat", mllt)
    run_pipeline(build_command("gmm-transform-means", data.scratch_directory / "mllt.mat", model.path, model.path))
    data.lda_matrix = mllt @ data.lda_matrix
    data.apply_updates(distributed_map(partial(_apply_mllt, mllt), data.sorted_paths))
    return GmmHmm.load(model.path)


def _accumulate_mllt_stats(gmm: AmDiagGmm, speech_pdfs: Ints, stride: int, block: SortedBlock) -> TransformStats:
    aligned, pdfs = block.aligned, block.aligned.pdfs
    speech_rows = np.flatnonzero(np.isin(pdfs, speech_pdfs))
    rows = sample_rows(speech_rows, stride, 1 if aligned.weights is None else aligned.weights[speech_rows])
    return accumulate_mllt_stats(gmm, aligned.frames[rows], pdfs[rows])


def _apply_mllt(mllt: Floats, path: Path) -> BlockUpdate:
    aligned, counts = SortedBlock.load(path)
    transformed = replace(aligned, frames=aligned.frames @ mllt.T)
    return BlockUpdate(path.parent).write_sorted_block(path, SortedBlock(transformed, counts))


def accumulate_model_stats(model: GmmHmm, data: TrainingData) -> GmmStats:
    return data.sum_over_sorted_blocks(partial(_accumulate_block_stats, model.gmm))


def _accumulate_block_stats(gmm: AmDiagGmm, block: SortedBlock) -> GmmStats:
    return accumulate_gmm_stats(gmm, *block)


def run_em_iteration(
    model: GmmHmm, data: TrainingData, variance_prior: float, **options: object
) -> tuple[GmmHmm, float]:
    """Return the new model, and the log-likelihood per frame before the update. `options` go to `gmm-est`."""
    stats = accumulate_model_stats(model, data)
    reestimate_gmm(model, smooth_variances(stats, variance_prior), model.path, **options)
    return GmmHmm.load(model.path), stats.log_likelihood / stats.frame_count


def write_alignment_model(model: GmmHmm, data: TrainingData, variance_prior: float) -> None:
    """Write `final.alimdl`: the same Gaussians, re-estimated on features without fMLLR.

    Each utterance counts once with per-speaker CMN and once with per-utterance CMN, as in decoding a single file.
    """
    stats = distributed_sum(partial(_accumulate_unadapted_stats, model), data.blocks)
    smoothed = smooth_variances(stats, variance_prior)
    reestimate_gmm(model, smoothed, data.directory / "final.alimdl", remove_low_count_gaussians=False)


def _accumulate_unadapted_stats(model: GmmHmm, block: TrainingBlock) -> GmmStats:
    alignments, feature_dim = block.read_alignments(block.keys), len(block.lda_matrix)

    def accumulate_stats(per_utterance: bool) -> GmmStats:
        unadapted = block.sort_by_pdf(model, alignments, block.read_features(alignments, per_utterance), feature_dim)
        return accumulate_gmm_stats(model.gmm, *SortedBlock.load(block.sorted_path), unadapted.aligned.frames)

    return accumulate_stats(per_utterance=False) + accumulate_stats(per_utterance=True)
