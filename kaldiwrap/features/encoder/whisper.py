"""The `FeatureExtractor` that runs Whisper's encoder, and the log-mel spectrogram on which it was trained."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

import numpy as np

from kaldiwrap.audio.reading import Samples, resample_audio
from kaldiwrap.features.encoder.cache import get_encoder_directory
from kaldiwrap.features.encoder.identity import EncoderIdentity
from kaldiwrap.features.front_end import FRAMES_PER_SECOND
from kaldiwrap.formats.archive import ArchiveEntry
from kaldiwrap.formats.binary import Floats
from kaldiwrap.runtime.child_processes import check_cancelled
from kaldiwrap.runtime.jobs import get_job_count

_SAMPLE_RATE = 16_000
_HOP_SAMPLES = 160
_FFT_SAMPLES = 400
_DYNAMIC_RANGE_BELS = 8
# Slaney's mel scale is linear up to this point, and logarithmic above it.
_BREAK_HZ = 1000
_BREAK_MEL = 15
_LOG_HZ_PER_MEL = np.log(6.4) / 27

SUBSAMPLING = 2  # MFCC frames for each encoder frame
_FRAME_SAMPLES = SUBSAMPLING * _HOP_SAMPLES
_MFCC_CENTRE_SAMPLES = 200  # The centre of Kaldi's first frame.
_LEADING_FRAMES = 5  # Of zeros, before the audio.
_TRAILING_FRAMES = 10
# The cost of attention grows with the square of a window's length, so long audio is divided.
_MAX_WINDOW_FRAMES = 500
_OVERLAP_FRAMES = 30
_PEAK_AMPLITUDE = 0.5
_COMPUTE_TYPE = "int8"


class WhisperEncoder:
    """Output frame `t` is centred on MFCC frame `SUBSAMPLING * t`. Safe to share between threads."""

    frame_shift = _FRAME_SAMPLES / _SAMPLE_RATE

    def __init__(self, identity: EncoderIdentity, sample_rate: int) -> None:
        """Input at `sample_rate` is resampled to 16 kHz."""
        import ctranslate2

        self._identity, self.feature_dim, self.sample_rate = identity, identity.feature_dim, sample_rate
        self._wrap_array = ctranslate2.StorageView.from_array
        # One thread for each call, so that the job count cannot change the rounding.
        self._model = ctranslate2.models.Whisper(
            str(get_encoder_directory(identity)),
            compute_type=_COMPUTE_TYPE,
            inter_threads=get_job_count(),
            intra_threads=1,
        )

    def get_factory(self) -> Callable[[], WhisperEncoder]:
        """Return the factory with which a cluster worker constructs its own instance."""
        return partial(WhisperEncoder, self._identity, self.sample_rate)

    def extract(self, recordings: Iterable[ArchiveEntry]) -> Iterator[ArchiveEntry]:
        for key, samples in recordings:
            check_cancelled()
            yield key, self.encode_samples(samples)

    def encode_samples(self, samples: Samples) -> Floats:
        """Return shape (num_frames, feature_dim), with enough frames to cover every MFCC frame."""
        # Kaldi rounds the frame shift down to whole samples, as at 22,050 Hz, and frames must stay in step.
        samples = resample_audio(samples, self.sample_rate - self.sample_rate % FRAMES_PER_SECOND, _SAMPLE_RATE)
        num_frames = len(samples) // _FRAME_SAMPLES + 1
        padded = np.zeros((_LEADING_FRAMES + num_frames + _TRAILING_FRAMES) * _FRAME_SAMPLES, np.float32)
        padded[_LEADING_FRAMES * _FRAME_SAMPLES - _MFCC_CENTRE_SAMPLES :][: len(samples)] = samples
        padded *= _PEAK_AMPLITUDE / max(float(np.abs(padded).max()), 1e-6)
        bounds = np.linspace(0, num_frames, math.ceil(num_frames / _MAX_WINDOW_FRAMES) + 1).astype(int)
        outputs = []
        for start, end in itertools.pairwise((_LEADING_FRAMES + bounds).tolist()):
            first = max(start - _OVERLAP_FRAMES, 0)
            window = padded[first * _FRAME_SAMPLES : (end + _OVERLAP_FRAMES) * _FRAME_SAMPLES]
            outputs.append(self._encode_window(window)[start - first : end - first])
        return np.concatenate(outputs)

    def _encode_window(self, samples: Floats) -> Floats:
        log_mel = np.ascontiguousarray(compute_log_mel(samples, self._model.n_mels)[None])
        return np.asarray(np.array(self._model.encode(self._wrap_array(log_mel)))[0])


def compute_log_mel(samples: Floats, num_mel_bins: int) -> Floats:
    """Return shape (num_mel_bins, len(samples) // _HOP_SAMPLES). Frame `t` is centred on hop `t`."""
    padded = np.pad(samples, _FFT_SAMPLES // 2, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FFT_SAMPLES)[::_HOP_SAMPLES][:-1]
    spectrum = np.fft.rfft(frames * np.hanning(_FFT_SAMPLES + 1)[:-1].astype(np.float32))
    power = spectrum.real**2 + spectrum.imag**2
    log_mel = np.log10(np.maximum(_build_mel_filters(num_mel_bins) @ power.T, 1e-10))
    return np.asarray(np.maximum(log_mel, log_mel.max() - _DYNAMIC_RANGE_BELS) / 4 + 1)


@cache
def _build_mel_filters(num_mel_bins: int) -> Floats:
    """Return triangular filters of unit area, of shape (num_mel_bins, num_fft_bins)."""
    max_mel = _BREAK_MEL + np.log(_SAMPLE_RATE / 2 / _BREAK_HZ) / _LOG_HZ_PER_MEL
    mels = np.linspace(0, max_mel, num_mel_bins + 2)
    edges = _BREAK_HZ * np.where(mels < _BREAK_MEL, mels / _BREAK_MEL, np.exp(_LOG_HZ_PER_MEL * (mels - _BREAK_MEL)))
    frequencies = np.fft.rfftfreq(_FFT_SAMPLES, 1 / _SAMPLE_RATE)
    triangles = np.lib.stride_tricks.sliding_window_view(edges, 3)
    filters = [np.interp(frequencies, corners, [0, 2 / np.ptp(corners), 0]) for corners in triangles]
    return np.array(filters, np.float32)
