"""Converting Kaldi's features and alignments to the layout that the training loop reads."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from kaldiwrap.acoustic.adaptation.fmllr import apply_transform
from kaldiwrap.errors import InputError
from kaldiwrap.features.front_end import FrontEnd
from kaldiwrap.features.store import FeatureStore, write_feature_metadata
from kaldiwrap.formats.archive import ArchiveEntry, ScpIndex
from kaldiwrap.formats.binary import Floats, Ints
from kaldiwrap.runtime.executor import distributed_map, make_temporary_path
from kaldiwrap.steps import job_archives
from kaldiwrap.steps.data_dir import NO_FEATURES, DataSplit, StepDataDir
from kaldiwrap.steps.model_dir import FeaturePipeline, ModelDir


def prepare_features(
    directory: Path, splits: Sequence[DataSplit], pipeline: FeaturePipeline, front_end: FrontEnd
) -> FeatureStore:
    """Decompress and apply CMVN once, where Kaldi's scripts do both in every pass."""
    directory.mkdir()
    index, num_frames = ScpIndex(), dict[str, int]()
    for job_index, job_num_frames in distributed_map(partial(_write_normalised_features, directory, pipeline), splits):
        index.update(job_index)
        num_frames |= job_num_frames
    index.save(directory / "feats.scp")
    spk2utt = {speaker: keys for split in splits for speaker, keys in split.spk2utt.items()}
    usable_keys = {speaker: [key for key in keys if key in num_frames] for speaker, keys in spk2utt.items()}
    speakers = {speaker: keys for speaker, keys in usable_keys.items() if keys}
    zero_mean_stats = np.eye(1, front_end.feature_dim + 1, front_end.feature_dim)
    cmvn_index = ScpIndex.write_archive(directory / "cmvn.ark", ((name, zero_mean_stats) for name in speakers))
    cmvn_index.save(directory / "cmvn.scp")
    failures = {key: NO_FEATURES for keys in spk2utt.values() for key in keys if key not in num_frames}
    write_feature_metadata(directory, front_end, speakers, num_frames, failures)
    return FeatureStore(directory)


def _write_normalised_features(
    directory: Path, pipeline: FeaturePipeline, split: DataSplit
) -> tuple[ScpIndex, dict[str, int]]:
    job_num_frames = {}

    def read_features() -> Iterator[ArchiveEntry]:
        for key, frames in split.read_normalised_features(pipeline.cmvn):
            job_num_frames[key] = len(frames)
            yield key, frames

    return ScpIndex.write_archive(make_temporary_path(directory / "feats.ark"), read_features()), job_num_frames


def prepare_alignments(directory: Path, ali_dir: Path, features: FeatureStore, with_transforms: bool) -> ScpIndex:
    """Copy the alignments of utterances that have `features` and, `with_transforms`, their speakers' transforms."""

    def read_checked_alignments() -> Iterator[ArchiveEntry]:
        for key, transitions in job_archives.read_alignments(ali_dir):
            if key in features.num_frames:
                if len(transitions) != features.num_frames[key]:
                    message = f"aligns {len(transitions)} frames of {key}, which has {features.num_frames[key]}"
                    raise InputError(f"{message}; align this data again", ali_dir)
                yield key, transitions

    alignments = ScpIndex.write_archive(directory / "ali.ark", read_checked_alignments())
    if not alignments:
        raise InputError("has no alignment of any utterance of this data; align it first", ali_dir)
    has_transforms = with_transforms and (ali_dir / job_archives.TRANSFORMS.format(1)).exists()
    transforms = job_archives.read_transforms(ali_dir) if has_transforms else ()
    speakers = set(features.utt2spk.values())
    entries = (entry for entry in transforms if entry[0] in speakers)
    ScpIndex.write_archive(directory / "trans.ark", entries).save(directory / "trans.scp")
    alignments.save(directory / "ali.scp")
    ScpIndex().save(directory / "fsts.scp")
    return alignments


@contextmanager
def read_aligned_frames(model_dir: ModelDir, corpus: StepDataDir) -> Iterator[list[Iterator[tuple[str, Floats, Ints]]]]:
    """Provide an iterator per speaker of each aligned utterance's key, adapted features and transition ids."""
    matrix = model_dir.compute_feature_transform(corpus.feature_dim, corpus.directory / "feats.scp")
    with tempfile.TemporaryDirectory(prefix="kaldiwrap-") as name:
        directory, front_end = Path(name), model_dir.pipeline.build_front_end(corpus.feature_dim)
        features = prepare_features(directory / "features", corpus.split_into_jobs(1), model_dir.pipeline, front_end)
        alignments = prepare_alignments(directory, model_dir.directory, features, with_transforms=True)
        transforms = ScpIndex.load(directory / "trans.scp")

        def read_speaker(speaker: str, keys: list[str]) -> Iterator[tuple[str, Floats, Ints]]:
            transform = dict(transforms.read_entries({speaker} & transforms.keys())).get(speaker)
            pairs = zip(features.read_projected(keys, matrix), alignments.read_entries(keys), strict=True)
            for (key, frames), (_, transition_ids) in pairs:
                yield key, apply_transform(frames, transform), transition_ids

        yield [read_speaker(speaker, keys) for speaker, keys in features.group_by_speaker(alignments).items()]
