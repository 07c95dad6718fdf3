"""Reading audio in any common format as mono samples at a requested sample rate."""

from kaldiwrap.audio.reading import Samples, load, probe_audio, resample_audio
from kaldiwrap.audio.source import AUDIO_SUFFIXES, AudioInfo, AudioSource

__all__ = ["AUDIO_SUFFIXES", "AudioInfo", "AudioSource", "Samples", "load", "probe_audio", "resample_audio"]
