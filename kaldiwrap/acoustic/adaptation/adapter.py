"""The interface for adapting an acoustic model to a speaker's aligned speech."""

from pathlib import Path
from typing import Protocol

from kaldiwrap.acoustic.adaptation.mllr_map import AdaptationStats
from kaldiwrap.formats.binary import Floats, Ints


class SpeakerAdapter(Protocol):
    def accumulate_stats(self, features: Floats, pdfs: Ints) -> AdaptationStats:
        """Accumulate over `features` (num_frames, feature_dim) and their aligned `pdfs` (num_frames,)."""

    def create_empty_stats(self) -> AdaptationStats: ...

    def is_sufficient(self, stats: AdaptationStats) -> bool:
        """Check phonetic coverage: a few words, however often repeated, would bias the model towards them."""

    def save_adapted(self, stats: AdaptationStats, am_directory: Path) -> None:
        """Overwrite the adapted files in `am_directory`, which is a copy of this model's."""
