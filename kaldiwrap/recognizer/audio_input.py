"""Conversion of an audio file or a sample array to an `Utterance`, for the Python API."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from numpy.typing import NDArray

from kaldiwrap.audio import AudioSource, probe_audio
from kaldiwrap.corpus import Origin, Utterance
from kaldiwrap.corpus.cells import normalize_file_name
from kaldiwrap.corpus.tables import is_table_name
from kaldiwrap.errors import InputError

AudioInput = str | PathLike[str] | NDArray[Any]
MIN_SAMPLE_RATE = 4000  # Hz
MAX_SAMPLE_RATE = 192_000  # Hz
_MAX_CHANNELS = 32
_SAMPLE_DTYPES = ("int16", "int32", "float32", "float64")


@contextmanager
def open_utterance(audio: AudioInput, sample_rate: int | None) -> Iterator[Utterance]:
    """Wrap `audio`. A path is read only as audio, so an untrusted file cannot name another file or a command."""
    if isinstance(audio, str | PathLike):
        if sample_rate is not None:
            raise InputError(f"sample_rate={sample_rate} is for arrays; a file has its own rate, so omit it", audio)
        path = Path(audio)
        try:
            seconds, rate, _ = probe_audio(source := AudioSource(path.absolute()))
        except InputError as error:
            if path.is_dir() or (path.exists() and is_table_name(path)):
                raise InputError("is not one recording; for a corpus, use transcribe_corpus", path) from error
            raise
        yield Utterance(normalize_file_name(path.stem), source, None, None, None, seconds, rate, Origin(path))
        return
    samples, rate = to_float_samples(audio), validate_sample_rate(sample_rate)
    # A temporary file lets arrays and files share every later step. Writing it takes under a millisecond.
    with tempfile.NamedTemporaryFile(prefix="kaldiwrap-", suffix=".wav") as file:
        soundfile.write(file.name, samples, rate, "FLOAT", format="RF64")  # WAV is limited to 4 GB.
        source, seconds = AudioSource(Path(file.name)), len(samples) / rate
        yield Utterance("audio", source, None, None, None, seconds, rate, Origin(Path("audio")))


def to_float_samples(samples: NDArray[Any]) -> NDArray[np.float32]:
    """Convert to float32 (num_samples[, num_channels]), scaling integers to [-1, 1]. The shorter axis is channels."""
    if not isinstance(samples, np.ndarray) or samples.dtype.name not in _SAMPLE_DTYPES:
        actual_type = samples.dtype if isinstance(samples, np.ndarray) else type(samples).__name__
        raise InputError(f"audio must be a path or a NumPy array of floats, int16 or int32, not {actual_type}")
    if samples.ndim not in (1, 2) or (samples.ndim == 2 and min(samples.shape) > _MAX_CHANNELS):
        raise InputError(f"audio has shape {samples.shape}, expected (num_samples,) or (num_samples, num_channels)")
    if not np.isfinite(samples).all():
        raise InputError("some samples are not numbers, or are infinite")
    floats = (samples if samples.size else samples.ravel()).astype(np.float32)
    if samples.dtype.kind == "i":
        floats /= -np.iinfo(samples.dtype).min
    return floats.T if floats.ndim == 2 and floats.shape[0] < floats.shape[1] else floats


def validate_sample_rate(sample_rate: object) -> int:
    if not isinstance(sample_rate, int | float | np.integer) or not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise InputError(f"samples need a sample_rate from {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE}, not {sample_rate!r}")
    return round(float(sample_rate))
