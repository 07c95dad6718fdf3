"""Data augmentation for the head: perturbed copies of aligned speech, and isolated words cut from it."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kaldiwrap.acoustic import alignment
from kaldiwrap.acoustic.transition_model import TransitionModel
from kaldiwrap.audio import AudioSource
from kaldiwrap.audio.channel import Channel, Simulator, effects
from kaldiwrap.audio.channel.settings import NoiseKind
from kaldiwrap.audio.reading import Samples, resample_audio
from kaldiwrap.features.encoder.identity import EncoderIdentity
from kaldiwrap.features.encoder.store import EncoderShard, load_recordings, save_shards, write_shard
from kaldiwrap.features.encoder.whisper import WhisperEncoder
from kaldiwrap.features.front_end import FRAMES_PER_SECOND
from kaldiwrap.features.speaker_groups import KeyedRecording, compute_shuffle_key
from kaldiwrap.features.store import ENCODER_JOB_SECONDS, split_into_jobs
from kaldiwrap.formats.archive import ArchiveEntry, ScpIndex
from kaldiwrap.formats.binary import Ints
from kaldiwrap.lang.dictionary import SILENCE
from kaldiwrap.lang.directory import Lang
from kaldiwrap.runtime.executor import distributed_map
from kaldiwrap.runtime.progress import show_progress
from kaldiwrap.runtime.stage_cache import define_stage

PDF_INDEX_FILE = "pdfs.scp"
_NOISE_KINDS: tuple[NoiseKind, ...] = ("varied", "varied", "pink", "babble")
_CHANNELS = (
    Channel(noise_kinds=_NOISE_KINDS, snr=(5, 30)),
    Channel(noise_kinds=_NOISE_KINDS, snr=(10, 40), reverberation=(0.1, 0.6)),
    Channel(noise_kinds=_NOISE_KINDS, snr=(10, 50), codec=("gsm", "ulaw")),
    Channel(),
)
_NUM_BABBLE_RECORDINGS = 32
_LOG_SPEED_RANGE = (-0.28, 0.14)
_MAX_CLIP_FRAMES = 1000
_MIN_WORD_FRAMES = 25
_MAX_PADDING_FRAMES = 70
_PADDING_PROBABILITY = 0.4
_PADDING_STATE = 2  # The middle state of the silence phone.
_WINDOW_OVERHANG_SECONDS = 0.015  # A frame's window is this much longer than the frame shift.


class _Clip(NamedTuple):
    """Part of a recording. `transitions` is its alignment."""

    key: str
    samples: Samples
    transitions: Ints


class _Job(NamedTuple):
    directory: Path
    encoder: WhisperEncoder
    gmm_directory: Path
    babble_sources: Sequence[AudioSource]


@define_stage(version=1)
def augment_speech(
    directory: Path,
    encoder: EncoderIdentity,
    sample_rate: int,
    gmm_directory: Path,
    recordings: Sequence[KeyedRecording],
    seconds: float,
) -> None:
    """Write encoder outputs and pdfs for about `seconds` of perturbed recordings, and for one word cut from each.

    Their keys are `<recording key>/copy` and `<recording key>/word`.
    """
    alignments = ScpIndex.load(gmm_directory / "ali.scp")
    aligned = (recording for recording in recordings if recording.key in alignments)
    shuffled = sorted(aligned, key=lambda recording: compute_shuffle_key(recording.key))
    durations = np.minimum([recording.seconds for recording in shuffled], _MAX_CLIP_FRAMES / FRAMES_PER_SECOND)
    selected = shuffled[: np.searchsorted(durations.cumsum(), seconds) + 1]
    babble_sources = [recording.source for recording in shuffled[:_NUM_BABBLE_RECORDINGS]]
    job = _Job(directory, WhisperEncoder(encoder, sample_rate), gmm_directory, babble_sources)
    parts = [
        (part, ScpIndex((recording.key, alignments[recording.key]) for recording in part))
        for part in split_into_jobs(selected, ENCODER_JOB_SECONDS)
    ]
    shards, index = [], ScpIndex()
    with index.open_writer(directory / "pdfs.ark") as write, show_progress("Augmenting", len(parts)) as advance:
        for shard, pdfs in distributed_map(functools.partial(_augment_part, job), parts):
            shards.append(shard)
            write(pdfs.items())
            advance(1)
    index.save(directory / PDF_INDEX_FILE)
    save_shards(directory, shards)


def _augment_part(job: _Job, part: tuple[Sequence[KeyedRecording], ScpIndex]) -> tuple[EncoderShard, dict[str, Ints]]:
    (recordings, alignments), sample_rate = part, job.encoder.sample_rate
    model, phone_ids = TransitionModel.load(job.gmm_directory / "final.mdl"), Lang(job.gmm_directory).phone_ids
    clips = [
        clip
        for key, samples in load_recordings(recordings, sample_rate)
        for _, transitions in alignments.read_entries([key])
        for clip in _cut_clips(_Clip(key, samples, transitions), sample_rate, model, phone_ids)
    ]
    # A cut changes the context of the phones beside it, and so their pdfs.
    entries = ((clip.key, clip.transitions) for clip in clips)
    converted = alignment.convert_alignments(model.path, model.path, job.gmm_directory / "tree", entries)
    silence_pdf = model.pdf_of[(model.phone_of == phone_ids[SILENCE]) & (model.state_of == _PADDING_STATE)][0]
    simulators, pdfs = [Simulator(channel) for channel in _CHANNELS], {}

    def perturb_clips() -> Iterator[ArchiveEntry]:
        for key, samples, _ in (clip for clip in clips if clip.key in converted):
            random = _create_generator(key)
            speed = float(np.exp(random.uniform(*_LOG_SPEED_RANGE)))
            frame_indices = np.arange(0, len(converted[key]), speed).astype(int)
            padding = random.integers(_MAX_PADDING_FRAMES, size=2) * (random.random() < _PADDING_PROBABILITY)
            labels = model.pdf_of[converted[key].take(frame_indices, mode="clip")]
            pdfs[key] = np.pad(labels, padding, constant_values=silence_pdf)
            samples = effects.perturb_speed(samples, sample_rate, speed)
            samples = np.pad(samples, padding * sample_rate // FRAMES_PER_SECOND)
            simulator = simulators[random.integers(len(simulators))]
            samples, rate, _ = simulator(samples, sample_rate, key, babble_sources=job.babble_sources)
            yield key, resample_audio(samples, rate, sample_rate)

    return write_shard(job.directory, job.encoder.extract(perturb_clips())), pdfs


def _cut_clips(
    utterance: _Clip, sample_rate: int, model: TransitionModel, phone_ids: Mapping[str, int]
) -> Iterator[_Clip]:
    """Yield the utterance, or a part of a long one, and one of its words."""
    key, samples, transitions = utterance
    random, names = _create_generator(key), {number: name for name, number in phone_ids.items()}
    bounds = [*model.find_phone_starts(transitions), len(transitions)]
    phones = [(names[model.phone_of.item(transitions[start])], start, end) for start, end in itertools.pairwise(bounds)]
    word_starts = [start for name, start, _ in phones if name.endswith(("_B", "_S"))]
    word_ends = [end for name, _, end in phones if name.endswith(("_E", "_S"))]
    word_spans = zip(word_starts, word_ends, strict=False)
    words = [(start, end) for start, end in word_spans if end - start >= _MIN_WORD_FRAMES]
    first = int(random.choice([0, *(start for start in word_starts if start < len(transitions) - _MAX_CLIP_FRAMES)]))
    spans = {"copy": (first, max(bound for bound in bounds if bound <= first + _MAX_CLIP_FRAMES))}
    if words:
        spans["word"] = words[random.integers(len(words))]
    for name, (start, end) in spans.items():
        if start < end:
            shift, overhang = sample_rate // FRAMES_PER_SECOND, round(sample_rate * _WINDOW_OVERHANG_SECONDS)
            yield _Clip(f"{key}/{name}", samples[start * shift : end * shift + overhang], transitions[start:end])


def _create_generator(key: str) -> np.random.Generator:
    """Seed by the key, so that the division into jobs cannot change the result."""
    return np.random.default_rng(int.from_bytes(compute_shuffle_key(key)))
