"""Two-pass fMLLR for decoding and forced alignment.

The first pass aligns a sample of each speaker's speech, from which `acoustic.adaptation.fmllr` estimates a
transform. The second pass uses the transformed features with the SAT model.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, islice

from kaldiwrap.acoustic.adaptation.fmllr import apply_transform
from kaldiwrap.decoding.acoustic_model import AcousticModel
from kaldiwrap.features.speaker_groups import compute_shuffle_key
from kaldiwrap.formats.archive import ArchiveEntry
from kaldiwrap.formats.binary import Floats, Ints

MAX_FMLLR_FRAMES = 6000  # Per speaker. More frames barely improve the transform.

FirstPass = Callable[[list[str]], Mapping[str, Ints]]  # From utterance keys to transition ids; omits failures.


@dataclass
class TwoPassFmllr:
    """`read_frames` yields unadapted features by key. Sorted keys must be grouped by speaker.

    `transforms` is by speaker. `max_batch_speakers` limits how many speakers' features are in memory.
    """

    acoustic_model: AcousticModel
    utt2spk: Mapping[str, str]
    read_frames: Callable[[Iterable[str]], Iterable[ArchiveEntry]]
    max_batch_speakers: int | None = None
    transforms: dict[str, Floats] = field(default_factory=dict)

    def select_sample(self, num_frames: Mapping[str, int], max_frames: int = MAX_FMLLR_FRAMES) -> list[str]:
        """Select keys of `num_frames` in pseudo-random order until each speaker has `max_frames`; sort them."""
        keys, totals = [], Counter[str]()
        for key in sorted(num_frames, key=compute_shuffle_key):
            if totals[speaker := self.utt2spk[key]] < max_frames:
                totals[speaker] += num_frames[key]
                keys.append(key)
        return sorted(keys)

    def run_first_pass(self, first_pass: FirstPass, keys: list[str]) -> Mapping[str, Ints]:
        """Align `keys`, update the transforms of speakers with sufficient speech, and return the alignments."""
        alignments = first_pass(keys)
        speakers = (
            (speaker, [(frames, alignments[key]) for key, frames in entries])
            for speaker, entries in groupby(self.read_frames(alignments), lambda entry: self.utt2spk[entry[0]])
        )
        while batch := dict(islice(speakers, self.max_batch_speakers)):
            self.transforms |= self.acoustic_model.estimate_transforms(batch)
        return alignments

    def get_transform(self, key: str) -> Floats | None:
        return self.transforms.get(self.utt2spk[key])

    def read_adapted_frames(self, keys: Iterable[str]) -> Iterator[ArchiveEntry]:
        """Yield the second pass's features, which are unchanged for a speaker with no transform."""
        for key, frames in self.read_frames(keys):
            yield key, apply_transform(frames, self.get_transform(key))
