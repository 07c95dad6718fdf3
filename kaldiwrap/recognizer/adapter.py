"""Supervised speaker adaptation: MLLR and MAP statistics from transcribed recordings."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

import numpy as np

from kaldiwrap.acoustic.adaptation.mllr_map import AdaptationStats
from kaldiwrap.acoustic.adaptation.profile import Profile
from kaldiwrap.corpus import Corpus, Problem, TranscribedUtterance
from kaldiwrap.decoding.acoustic_model import AcousticModel
from kaldiwrap.errors import InputError
from kaldiwrap.recognizer.alignment.forced import AlignmentBatches, ForcedAligner
from kaldiwrap.recognizer.audio_input import AudioInput, open_utterance
from kaldiwrap.runtime.jobs import parallel_imap
from kaldiwrap.runtime.progress import show_progress

_NUM_ITERATIONS = 4  # An unseen speaker aligns badly at first, so each iteration realigns with the adapted model.
_EARLY_ITERATION_BATCHES = 2  # More speech would not improve the intermediate model enough to change the alignment.


class Adapter:
    """Stateless: each call returns a new profile, so one adapter serves any number of speakers."""

    def __init__(self, model: str | PathLike[str], encoder: str | None = None) -> None:
        self.aligner = ForcedAligner(model, encoder=encoder)
        self._model = self.aligner.acoustic_model

    def confirm(
        self,
        profile: Profile | None,
        audio: AudioInput,
        text: str,
        language: str | None = None,
        sample_rate: int | None = None,
    ) -> Profile:
        """Add one recording, whose `text` the speaker has confirmed, to `profile` (online adaptation)."""
        with open_utterance(audio, sample_rate) as utterance:
            corpus = Corpus([replace(utterance, text=text, language=self.aligner.resolve_language(language))], [])
            return self.update_profile(profile, *self.aligner.normalise_transcripts(corpus))[0]

    def update_profile(
        self, profile: Profile | None, transcribed: Sequence[TranscribedUtterance], problems: Sequence[Problem] = ()
    ) -> tuple[Profile, list[Problem]]:
        """Add `transcribed` to `profile`. Unusable utterances are added to `problems`; at least one must be usable."""
        identity = self.aligner.manifest.acoustic_identity
        profile = profile or Profile(identity, self._model.speaker_adapter.create_empty_stats())
        profile.require_model(identity)
        total_stats, aligned_keys, problems = profile.stats, set[str](), list(problems)
        with (
            self.aligner.prepare_batches(transcribed) as prepared,
            show_progress("Adapting", _NUM_ITERATIONS) as advance,
        ):
            all_batches = range(len(prepared.batches))
            sampled_batches = all_batches[:: max(1, len(all_batches) // _EARLY_ITERATION_BATCHES)]
            for batches in [*[sampled_batches] * (_NUM_ITERATIONS - 1), all_batches]:
                stats, aligned_keys = self._accumulate_stats(prepared, batches, self._model.apply_stats(total_stats))
                total_stats = profile.stats + stats
                advance(1)
            problems += map(prepared.get_problem, sorted(prepared.transcribed.keys() - aligned_keys))
        if not aligned_keys:
            raise InputError(f"there is nothing to adapt to{f'; {problems[0]}' if problems else ''}")
        return Profile(identity, total_stats, profile.num_utterances + len(aligned_keys)), problems

    def _accumulate_stats(
        self, prepared: AlignmentBatches, batch_indices: range, model: AcousticModel
    ) -> tuple[AdaptationStats, set[str]]:
        """Weight per-speaker CMVN and per-utterance CMVN, which a single file gets, by a half each."""
        adapter, aligned_keys = model.speaker_adapter, set[str]()

        def accumulate_batch(batch: int) -> AdaptationStats:
            by_utterance, by_speaker = (
                dict(model.read_frames(prepared.features, prepared.batches[batch], per_utterance_cmvn))
                for per_utterance_cmvn in (True, False)
            )
            if not (alignments := prepared.align_batch(batch, model, by_utterance)):
                return adapter.create_empty_stats()
            aligned_keys.update(alignments)
            frames = np.concatenate([variant[key] for variant in (by_utterance, by_speaker) for key in alignments])
            pdfs = model.transitions.pdf_of[np.concatenate([*alignments.values()] * 2)]
            return adapter.accumulate_stats(frames, pdfs) * 0.5

        batch_stats = parallel_imap(accumulate_batch, batch_indices)
        return functools.reduce(operator.add, batch_stats, adapter.create_empty_stats()), aligned_keys
