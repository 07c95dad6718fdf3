"""A training step's data in blocks of whole speakers, streamed from disk.

The partition depends only on the data, and statistics are summed in block order, so the job count cannot change
the model. Only Kaldi's per-utterance work is split further, to use all cores.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kaldiwrap.acoustic.adaptation.fmllr import apply_transform
from kaldiwrap.acoustic.gaussians import SortedFrames, sort_frames
from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.features.store import FeatureStore
from kaldiwrap.formats.archive import ArchiveEntry, ScpIndex
from kaldiwrap.formats.binary import Floats, Ints
from kaldiwrap.runtime.cluster.messages import read_message, write_message
from kaldiwrap.runtime.executor import make_temporary_path
from kaldiwrap.runtime.jobs import split_evenly

BLOCK_FRAMES = 250_000


def split_into_blocks(features: FeatureStore, keys: Iterable[str]) -> list[list[str]]:
    def count_frames(speaker_keys: Sequence[str]) -> int:
        return sum(features.num_frames[key] for key in speaker_keys)

    speakers = list(features.group_by_speaker(sorted(keys)).values())
    num_blocks = 2 * math.ceil(sum(map(count_frames, speakers)) / (2 * BLOCK_FRAMES))  # Even, like core counts.
    return [sorted(key for keys in group for key in keys) for group in split_evenly(speakers, count_frames, num_blocks)]


class SortedBlock(NamedTuple):
    """The input of an EM pass: a block's frames sorted by pdf, and its transition counts."""

    aligned: SortedFrames
    transition_counts: Floats

    @classmethod
    def load(cls, path: Path) -> SortedBlock:
        block: SortedBlock = read_message(path, memory_map=True)
        return block


@dataclass
class BlockUpdate:
    """A job's outputs, which are temporary files in `scratch_directory` until `TrainingData.apply_updates`."""

    scratch_directory: Path
    temporary_paths: dict[Path, Path] = field(default_factory=dict)  # By target path.
    realigned_keys: Sequence[str] = ()
    alignments: ScpIndex = field(default_factory=ScpIndex)
    transforms: ScpIndex = field(default_factory=ScpIndex)
    graphs: ScpIndex = field(default_factory=ScpIndex)

    def add_output(self, target: Path) -> Path:
        self.temporary_paths[target] = make_temporary_path(self.scratch_directory / target.name)
        return self.temporary_paths[target]

    def write_archive(self, target: Path, entries: Iterable[ArchiveEntry]) -> ScpIndex:
        return ScpIndex.write_archive(self.add_output(target), entries).with_archive_path(target)

    def write_sorted_block(self, target: Path, block: SortedBlock) -> BlockUpdate:
        write_message(self.add_output(target), block)
        return self


def get_sorted_path(scratch_directory: Path, block_number: int) -> Path:
    return scratch_directory / f"sorted.{block_number}"


@dataclass(frozen=True)
class TrainingBlock:
    """A snapshot of one block: the input of a job.

    `held_out` utterances are used in alignment and fMLLR, but not in model statistics. `weights` is empty, or
    holds every utterance's weight.
    """

    number: int
    keys: Sequence[str]
    held_out: Set[str]
    weights: Mapping[str, float]
    features: FeatureStore
    lda_matrix: Floats
    alignments: ScpIndex
    transforms: ScpIndex
    graphs: ScpIndex
    scratch_directory: Path

    @property
    def alignment_archive(self) -> Path:
        return self.scratch_directory.with_name(f"ali.{self.number}.ark")

    @property
    def sorted_path(self) -> Path:
        return get_sorted_path(self.scratch_directory, self.number)

    def exclude_held_out(self, keys: Iterable[str]) -> list[str]:
        return [key for key in keys if key not in self.held_out]

    def read_features(self, keys: Iterable[str], per_utterance: bool = False) -> dict[str, Floats]:
        return dict(self.features.read_projected(keys, self.lda_matrix, per_utterance))

    def read_transforms(self) -> dict[str, Floats]:
        return dict(self.transforms.read_entries(self.transforms))

    def apply_fmllr(
        self, frames: dict[str, Floats], transforms: Mapping[str, Floats] | None = None
    ) -> dict[str, Floats]:
        """Replace the values of `frames` by adapted features in place, so that both are never in memory."""
        transforms = self.read_transforms() if transforms is None else transforms
        for key in frames:
            frames[key] = apply_transform(frames[key], transforms.get(self.features.utt2spk[key]))
        return frames

    def write_graph_scp(self, keys: Iterable[str]) -> Path:
        scp_path = make_temporary_path(self.scratch_directory / "graphs.scp")
        ScpIndex((key, self.graphs[key]) for key in keys if key in self.graphs).save(scp_path)
        return scp_path

    def read_alignments(self, keys: Iterable[str]) -> dict[str, Ints]:
        return dict(self.alignments.read_entries(key for key in keys if key in self.alignments))

    def order_alignments(self, alignments: Mapping[str, Ints]) -> dict[str, Ints]:
        return {key: alignments[key] for key in self.keys if key in alignments}

    def write_alignments(self, alignments: Mapping[str, Ints]) -> BlockUpdate:
        """Write `alignments` as an update that replaces all of the block's alignments."""
        update = BlockUpdate(self.scratch_directory, realigned_keys=self.keys)
        update.alignments = update.write_archive(self.alignment_archive, self.order_alignments(alignments).items())
        return update

    def sort_by_pdf(
        self, model: GmmHmm, alignments: Mapping[str, Ints], frames: Mapping[str, Floats], feature_dim: int
    ) -> SortedBlock:
        keys = self.exclude_held_out(alignments)
        transitions = np.concatenate([np.empty(0, np.int32), *(alignments[key] for key in keys)])
        lengths = [len(alignments[key]) for key in keys]
        weights = None
        if self.weights:
            weights = np.array([self.weights[key] for key in keys], np.float32).repeat(lengths)
        counts = np.bincount(transitions, weights, minlength=len(model.pdf_of)).astype(float)
        all_frames = np.concatenate([np.empty((0, feature_dim), np.float32), *(frames[key] for key in keys)])
        sorted_frames, rows = sort_frames(all_frames, model.pdf_of[transitions])
        return SortedBlock(sorted_frames if weights is None else replace(sorted_frames, weights=weights[rows]), counts)

    def resample_keys(self, keys: Sequence[str]) -> list[str]:
        """Repeat or drop `keys` in proportion to their weights, for Kaldi programs that accept no weights."""
        ends = np.rint(np.cumsum([self.weights.get(key, 1) for key in keys])).astype(int)
        return [key for key, count in zip(keys, np.diff(ends, prepend=0), strict=True) for _ in range(count)]


def sample_rows(rows: Ints, stride: int, weights: Floats | float) -> Ints:
    """Sample `rows` systematically: one for every `stride` units of cumulative weight."""
    ends = np.cumsum(np.broadcast_to(weights, len(rows)), dtype=np.float64)
    return rows[np.searchsorted(ends, np.arange(0, ends[-1:].sum(), stride), side="right")]


def select_subset(features: FeatureStore, keys: Sequence[str], num_frames: float, prefer_short: bool) -> Iterator[str]:
    """Yield keys that total about `num_frames`, spread evenly over the speakers."""
    if prefer_short:
        by_length = sorted(keys, key=lambda key: (features.num_frames[key], key))
        last_index = np.searchsorted(np.cumsum([features.num_frames[key] for key in by_length]), 1.5 * num_frames)
        keys = sorted(by_length[: last_index + 1])
    fraction, deficit = num_frames / sum(features.num_frames[key] for key in keys), 0.0
    for key in keys:
        deficit += fraction * features.num_frames[key]
        if deficit > 0 or fraction >= 1:
            deficit -= features.num_frames[key]
            yield key
