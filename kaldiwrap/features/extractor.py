"""The interface of feature extractors, which convert audio samples to feature matrices."""

from collections.abc import Iterable, Iterator
from typing import Protocol

from kaldiwrap.formats.archive import ArchiveEntry


class FeatureExtractor(Protocol):
    @property
    def sample_rate(self) -> int:
        """The rate of the input samples, in hertz."""

    @property
    def frame_shift(self) -> float:
        """The time between output frames, in seconds."""

    @property
    def feature_dim(self) -> int: ...

    def extract(self, recordings: Iterable[ArchiveEntry]) -> Iterator[ArchiveEntry]:
        """Map (key, samples in [-1, 1]) to (key, features of shape (num_frames, feature_dim)), in order."""
