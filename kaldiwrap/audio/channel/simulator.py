"""Deterministic channel simulation for one utterance."""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kaldiwrap.audio.channel import effects
from kaldiwrap.audio.channel.codecs import CODECS, apply_codec
from kaldiwrap.audio.channel.noises import NoiseSampler, synthesize_noise
from kaldiwrap.audio.channel.settings import NO_CODEC, Channel, list_audio_files
from kaldiwrap.audio.reading import Samples, resample_audio
from kaldiwrap.audio.source import AudioSource
from kaldiwrap.errors import InputError

_MAX_RIR_SECONDS = 30
_MAX_AMPLITUDE = 32767 / 32768


class SimulatedAudio(NamedTuple):
    """`conditions` holds the sampled speed, room, noise, snr and codec, and the number of packets lost."""

    samples: Samples
    sample_rate: int
    conditions: dict[str, object]


class Simulator:
    """Applies a `Channel` to utterances. Thread-safe."""

    def __init__(self, channel: Channel) -> None:
        channel.check_resources()
        self._channel, self._sampler = channel, NoiseSampler()
        self._rooms: list[list[Path] | None] = [*_expand_paths(channel.rooms)]
        if channel.reverberation:
            self._rooms.append(None)  # a synthetic RIR
        self._noises: list[list[Path] | str] = [*_expand_paths(channel.noise), *sorted(channel.noise_kinds)]

    def __call__(
        self,
        samples: Samples,
        sample_rate: int,
        utterance_id: str,
        call_id: str | None = None,
        babble_sources: Sequence[AudioSource] = (),
    ) -> SimulatedAudio:
        """`call_id` (default `utterance_id`) seeds the conditions; `utterance_id` seeds noise offsets and losses."""
        channel, call_id = self._channel, utterance_id if call_id is None else call_id
        conditions: dict[str, object] = {}
        codec = _sample_choice(channel.codec or [NO_CODEC], self._create_rng(call_id, "codec"))
        channel_rate = CODECS[codec].sample_rate if codec in CODECS else channel.sample_rate or sample_rate
        samples = resample_audio(np.asarray(samples, np.float32), sample_rate, channel_rate)
        if channel.speed:
            conditions["speed"] = factor = _sample_choice(sorted(channel.speed), self._create_rng(call_id, "speed"))
            samples = effects.perturb_speed(samples, channel_rate, factor)
        if not len(samples):
            return SimulatedAudio(samples, channel.sample_rate or channel_rate, conditions)
        if self._rooms:
            conditions["room"], rir = self._sample_rir(channel_rate, self._create_rng(call_id, "room"))
            samples = effects.apply_reverberation(samples, rir)
        if self._noises:
            noise_name, noise = self._sample_noise(len(samples), channel_rate, utterance_id, call_id, babble_sources)
            conditions["noise"] = noise_name
            conditions["snr"] = snr = _sample_uniform(channel.snr, self._create_rng(call_id, "snr"))
            samples = effects.add_noise(samples, noise, channel_rate, snr)
        if codec in CODECS:
            conditions["codec"], samples = codec, apply_codec(_limit_peak(samples), codec)
        if channel.packet_loss:
            packet_size, rng = round(channel_rate * effects.PACKET_SECONDS), self._create_rng(utterance_id, "loss")
            num_packets = math.ceil(len(samples) / packet_size)
            losses = effects.sample_packet_losses(num_packets, channel.packet_loss, channel.burst, rng)
            conditions["packets_lost"] = sum(losses)
            samples = effects.conceal_packet_losses(samples, packet_size, losses)
        output_rate = channel.sample_rate or channel_rate
        return SimulatedAudio(_limit_peak(resample_audio(samples, channel_rate, output_rate)), output_rate, conditions)

    def _sample_rir(self, sample_rate: int, rng: np.random.Generator) -> tuple[str, Samples]:
        if (files := _sample_choice(self._rooms, rng)) is None:
            seconds = _sample_uniform(self._channel.reverberation, rng)
            return f"{seconds} s", effects.synthesize_rir(sample_rate, seconds, rng)
        path = _sample_choice(files, rng)
        rir = self._sampler.load_cached(AudioSource(path, channel=0), sample_rate)
        if not rir.any() or len(rir) > _MAX_RIR_SECONDS * sample_rate:
            raise InputError(f"is not an impulse response: it is silent, or over {_MAX_RIR_SECONDS} s long", path)
        if not effects.is_decaying(rir, sample_rate):
            raise InputError("is not an impulse response: it does not decay; give it as noise", path)
        return path.name, rir

    def _sample_noise(
        self, num_samples: int, sample_rate: int, utterance_id: str, call_id: str, babble_sources: Sequence[AudioSource]
    ) -> tuple[str, Samples]:
        call_rng, rng = self._create_rng(call_id, "noise"), self._create_rng(utterance_id, "excerpt")
        kind = _sample_choice(self._noises, call_rng)
        if not isinstance(kind, str):
            path = _sample_choice(kind, call_rng)
            return path.name, self._sampler.sample_noise(path, num_samples, sample_rate, rng)
        if kind != "babble":
            return kind, synthesize_noise(kind, num_samples, sample_rate, call_rng, rng)
        if not babble_sources:
            raise InputError("babble is mixed from other utterances, and there are none; give a noise file")
        return kind, self._sampler.sample_babble(babble_sources, num_samples, sample_rate, rng)

    def _create_rng(self, key: str, effect: str) -> np.random.Generator:
        """Create a separate generator per `effect`, so that adding an effect does not change the others."""
        label = f"{self._channel.seed} {effect} {key}".encode(errors="backslashreplace")
        return np.random.default_rng(int.from_bytes(hashlib.sha256(label).digest()))


def _expand_paths(paths: Sequence[Path]) -> list[list[Path]]:
    return [list_audio_files(path) for path in sorted(paths, key=lambda path: (path.name, path))]


def _sample_choice[Choice](choices: Sequence[Choice], rng: np.random.Generator) -> Choice:
    return choices[int(rng.integers(len(choices)))]


def _sample_uniform(bounds: Sequence[float], rng: np.random.Generator) -> float:
    return round(rng.uniform(min(bounds), max(bounds)), 2)


def _limit_peak(samples: Samples) -> Samples:
    peak = float(np.abs(samples).max(initial=0))
    return samples * np.float32(_MAX_AMPLITUDE / peak) if peak > _MAX_AMPLITUDE else samples
