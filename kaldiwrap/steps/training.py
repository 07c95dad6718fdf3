"""Replaces `train_mono.sh`, `train_deltas.sh`, `train_lda_mllt.sh` and `train_sat.sh`."""

import logging
import math
import shutil
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from kaldiwrap.acoustic.alignment import compile_train_graphs
from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.errors import InputError
from kaldiwrap.features.store import FeatureStore
from kaldiwrap.formats.archive import ScpIndex
from kaldiwrap.formats.binary import Floats, load_matrix, save_matrix
from kaldiwrap.formats.kaldi_text import write_rows
from kaldiwrap.lang.directory import Lang
from kaldiwrap.runtime.jobs import parallel_map
from kaldiwrap.runtime.process import build_command
from kaldiwrap.steps import job_archives
from kaldiwrap.steps.alignment import ALIGNMENT_FAILED, NO_TEXT, open_training_lang
from kaldiwrap.steps.data_dir import DataSplit, StepDataDir, Transcripts
from kaldiwrap.steps.directories import create_step_output
from kaldiwrap.steps.model_dir import MODEL_FILES, FeaturePipeline, ModelDir
from kaldiwrap.steps.training_data import prepare_alignments, prepare_features
from kaldiwrap.training.loop import read_summary, train_step
from kaldiwrap.training.schedule import TrainingStep

logger = logging.getLogger(__name__)

# Any of these may be a recipe's last step, so each has the full schedule that `train` uses only for its last.
MONO = TrainingStep(passes=20, realign=(2, 3, 4, 5, 6, 8, 10, 12, 15, 18), growth_passes=14, beam=8)
DELTAS = TrainingStep(passes=16, new_tree=True, realign=(6, 12), growth_passes=9, variance_prior=30)
LDA_MLLT = replace(DELTAS, lda_dimension=40, mllt=(2, 4, 7))
SAT = replace(DELTAS, fmllr=(3, 6, 12), variance_prior=50)

_MAX_COVARIANCE_UTTERANCES = 500


def rescale_schedule(step: TrainingStep, num_passes: int | None, **overrides: object) -> TrainingStep:
    """Scale the pass numbers of `step` to `num_passes`, then apply the `overrides` that are not None."""
    num_passes = num_passes or step.passes

    def rescale_pass(number: int) -> int:
        return math.ceil(number * num_passes / step.passes)

    scaled: dict[str, object] = {"growth_passes": rescale_pass(step.growth_passes)}
    for name in ("realign", "mllt", "fmllr"):
        override = overrides.pop(name, None)
        numbers = override if isinstance(override, tuple) else map(rescale_pass, getattr(step, name))
        scaled[name] = tuple(sorted({number for number in numbers if 1 <= number <= num_passes}))
    scaled |= {name: value for name, value in overrides.items() if value is not None}
    scaled["growth_passes"] = min(num_passes, scaled["growth_passes"])  # type: ignore[call-overload]
    return replace(step, passes=num_passes, **scaled)  # type: ignore[arg-type]


def train_model(
    step: TrainingStep,
    data_dir: Path,
    lang_dir: Path,
    ali_dir: Path | None,
    output_directory: Path,
    pipeline: FeaturePipeline | None = None,
    num_jobs: int = 1,
    silence_boost: float = 1,
) -> None:
    """Train one GMM step. The default `pipeline`, and the number of jobs, are those of `ali_dir`."""
    data, lang = StepDataDir.open(data_dir, "feats.scp", "cmvn.scp", "text"), open_training_lang(lang_dir)
    source = ModelDir(ali_dir) if ali_dir else None
    if source:
        source.require_phones_of(lang.directory)
        num_jobs = len(job_archives.list_job_files(source.directory, job_archives.ALIGNMENTS))
    pipeline = pipeline or (source.pipeline if source else FeaturePipeline())
    front_end = pipeline.build_front_end(data.feature_dim, source.pipeline.context_frames if source else 0)
    if step.lda_dimension > (spliced_dim := len(front_end.build_lda_input_matrix(True))):
        raise InputError(f"the LDA dimension {step.lda_dimension} exceeds the spliced dimension {spliced_dim}")
    transcripts, splits = data.read_transcripts(lang), data.split_into_jobs(num_jobs)
    inputs = filter(None, [data_dir, lang_dir, ali_dir])
    with create_step_output(output_directory, "train", (*MODEL_FILES, *job_archives.JOB_FILES), inputs) as output:
        feature_dir, am_dir = output.scratch_directory / "features", output.scratch_directory / "am"
        features = prepare_features(feature_dir, splits, pipeline, front_end)
        excluded = features.failures | {key: NO_TEXT for key in data.utt2spk if key not in transcripts}
        previous, usable = None, {key: words for key, words in transcripts.items() if key not in excluded}
        if source:
            previous = output.scratch_directory / "previous"
            usable = _prepare_previous_model(previous, source, step, pipeline, features, usable, data_dir)
        am_dir.mkdir()
        train_step(am_dir, step, feature_dir, lang.directory, usable, previous=previous, silence_boost=silence_boost)
        alignments, no_alignment = ScpIndex.load(am_dir / "ali.scp"), f"has no alignment in {ali_dir}"
        failures = {
            key: ALIGNMENT_FAILED if key in usable else no_alignment for key in data.utt2spk if key not in alignments
        }
        output.report_failures(failures | excluded, len(data.utt2spk))
        _write_job_files(output.directory, am_dir, splits, lang, transcripts)
        _write_model(output.directory, am_dir, pipeline, features)
        summary = read_summary(am_dir)
    logger.info(
        "%s: %d states and %d Gaussians from %.2f hours; log-likelihood %.2f per frame",
        *(output_directory, summary["pdfs"], summary["gaussians"], summary["hours"], summary["likelihoods"][-1]),
    )


def _prepare_previous_model(
    directory: Path,
    source: ModelDir,
    step: TrainingStep,
    pipeline: FeaturePipeline,
    features: FeatureStore,
    transcripts: dict[str, list[int]],
    data_dir: Path,
) -> dict[str, list[int]]:
    """Return the transcripts to train on: only aligned ones, unless `source` can align these features itself."""
    front_end, is_inherited = features.front_end, pipeline is source.pipeline
    matrix, can_align = front_end.build_delta_matrix(), False
    if pipeline == source.pipeline or (step.lda_dimension and pipeline.cmvn == source.pipeline.cmvn):
        # Alignments are also valid for features of another dimension, such as those with pitch.
        with nullcontext() if is_inherited else suppress(InputError):
            feats_scp = data_dir / "feats.scp"
            matrix = source.compute_feature_transform(front_end.feature_dim, feats_scp, front_end.context)
            can_align = True
    source.write_am_directory(directory, matrix, with_alignment_model=False)
    alignments = prepare_alignments(directory, source.directory, features, with_transforms=is_inherited)
    return {key: words for key, words in transcripts.items() if can_align or key in alignments}


def _write_job_files(
    output_directory: Path, am_dir: Path, splits: Sequence[DataSplit], lang: Lang, transcripts: Transcripts
) -> None:
    alignments, transforms, graphs = (ScpIndex.load(am_dir / f"{name}.scp") for name in ("ali", "trans", "fsts"))
    tree_path, model_path = am_dir / "tree", am_dir / "final.mdl"
    feature_dim = len(load_matrix(am_dir / "final.mat"))

    def write_job(split: DataSplit) -> None:
        patterns = job_archives.ALIGNMENTS, job_archives.TRANSFORMS, job_archives.GRAPHS
        ali_path, trans_path, fsts_path = (output_directory / pattern.format(split.job_number) for pattern in patterns)
        keys = [key for key in split.utt2spk if key in transcripts]
        job_archives.write_alignments(ali_path, alignments.read_entries(key for key in keys if key in alignments))
        if transforms:
            entries = transforms.read_entries(speaker for speaker in split.spk2utt if speaker in transforms)
            job_archives.write_transforms(trans_path, split.spk2utt, dict(entries), feature_dim)
        script = am_dir / f"job{split.job_number}.scp"  # The graphs are for `--use-graphs true`.
        job_graphs = ScpIndex((key, graphs[key]) for key in keys if key in graphs)
        if missing := {key: transcripts[key] for key in keys if key not in graphs}:
            job_graphs.update(compile_train_graphs(script.with_suffix(".ark"), tree_path, model_path, lang, missing))
        job_graphs.save(script)
        job_archives.write_pipeline_output(fsts_path, build_command("fstcopy", f"scp:{script}", "ark:-"))

    parallel_map(write_job, splits)
    write_rows(output_directory / "num_jobs", [[len(splits)]])


def _write_model(output_directory: Path, am_dir: Path, pipeline: FeaturePipeline, features: FeatureStore) -> None:
    model, alignments = GmmHmm.load(am_dir / "final.mdl"), ScpIndex.load(am_dir / "ali.scp")
    occupancies = np.zeros(model.gmm.num_pdfs, np.float32)
    for _, transitions in alignments.read_entries(alignments):
        np.add.at(occupancies, model.pdf_of[transitions], 1)
    save_matrix(output_directory / "final.occs", occupancies)
    for name in ("final.mdl", "final.alimdl", "tree", "phones.txt"):
        if (am_dir / name).exists():
            shutil.copyfile(am_dir / name, output_directory / name)
    pipeline.save(output_directory)
    if pipeline.splice is not None:
        basis = features.front_end.build_lda_input_matrix(True)
        lda_matrix = load_matrix(am_dir / "final.mat") @ basis.T
        save_matrix(output_directory / "final.mat", lda_matrix)
        keys = list(alignments)[:: math.ceil(len(alignments) / _MAX_COVARIANCE_UTTERANCES)]
        sample = np.concatenate([frames for _, frames in features.read_projected(keys, basis)])
        save_matrix(output_directory / "full.mat", _compute_full_lda_matrix(lda_matrix, np.cov(sample.T)))


def _compute_full_lda_matrix(lda_matrix: Floats, covariance: Floats) -> Floats:
    """Make `lda_matrix` square by adding the rejected directions, whitened and uncorrelated with the others."""
    rejected = np.linalg.svd(lda_matrix @ covariance)[2][len(lda_matrix) :]
    variances, axes = np.linalg.eigh(rejected @ covariance @ rejected.T)
    return np.vstack([lda_matrix, (axes / np.sqrt(variances.clip(min=1e-10))).T @ rejected]).astype(np.float32)
