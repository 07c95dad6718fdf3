"""Speed perturbation, reverberation, additive noise and packet loss, on samples of shape (num_samples,)."""

import numpy as np
from numpy.random import Generator

from kaldiwrap.audio.reading import Samples, resample_audio

PACKET_SECONDS = 0.02
_ACTIVE_RANGE_DB = 30
_FADE_OUT_PACKETS = 3
_MIN_DECAY_CHECK_SECONDS = 2
_DIRECT_PATH_PEAK_FRACTION = 0.5  # The direct path is not always the impulse response's peak.


def perturb_speed(samples: Samples, sample_rate: int, factor: float) -> Samples:
    """Resample so that tempo and pitch both change by `factor`."""
    return resample_audio(samples, round(sample_rate * factor), sample_rate)


def is_decaying(rir: Samples, sample_rate: int) -> bool:
    """Return whether `rir` decays like a room impulse response, unlike noise or speech. A short one always passes."""
    energy = np.square(rir[_find_direct_path(rir) :])
    is_short = len(energy) < _MIN_DECAY_CHECK_SECONDS * sample_rate
    return is_short or bool(energy[len(energy) // 2 :].sum() < energy.sum() / 4)


def _find_direct_path(rir: Samples) -> int:
    return int((np.abs(rir) >= _DIRECT_PATH_PEAK_FRACTION * np.abs(rir).max()).argmax())


def apply_reverberation(samples: Samples, rir: Samples) -> Samples:
    """Convolve `samples` with `rir` by overlap-add, preserving the direct path's timing, the length and the power."""
    direct_index, dry = _find_direct_path(rir), samples - samples.mean()
    fft_size = 1 << min(len(dry) + len(rir), 8 * len(rir) + 4096).bit_length()
    hop, spectrum = fft_size - len(rir), np.fft.rfft(rir, fft_size)
    wet = np.zeros(len(dry) + fft_size, np.float32)
    for start in range(0, len(dry), hop):
        wet[start : start + fft_size] += np.fft.irfft(np.fft.rfft(dry[start : start + hop], fft_size) * spectrum)
    wet = wet[direct_index : direct_index + len(dry)]
    return wet * np.float32(dry.std() / np.maximum(wet.std(), 1e-20))


def synthesize_rir(sample_rate: int, rt60_seconds: float, rng: Generator) -> Samples:
    """Return an impulse plus a diffuse tail with 0 to 12 dB less energy that decays by 60 dB in `rt60_seconds`."""
    length = round(sample_rate * rt60_seconds)
    rir = rng.standard_normal(length) * 10 ** (-3 * np.arange(length) / length)
    rir *= 10 ** (rng.uniform(-12, 0) / 20) / np.linalg.norm(rir)
    rir[0] = 1
    return rir.astype(np.float32)


def compute_speech_power(samples: Samples, sample_rate: int) -> float:
    """Return the mean power of the 20 ms frames within 30 dB of the loudest, which excludes silence."""
    frame_size = min(round(sample_rate * PACKET_SECONDS), len(samples))
    frames = samples[: len(samples) // frame_size * frame_size].reshape(-1, frame_size) - samples.mean()
    powers = np.square(frames).mean(axis=1)
    return float(powers[powers >= powers.max() * 10 ** (-_ACTIVE_RANGE_DB / 10)].mean())


def add_noise(samples: Samples, noise: Samples, sample_rate: int, snr_db: float) -> Samples:
    gain = np.sqrt(compute_speech_power(samples, sample_rate) / max(float(noise.var()), 1e-20)) * 10 ** (-snr_db / 20)
    return np.asarray(samples + (noise - noise.mean()) * gain, np.float32)


def sample_packet_losses(num_packets: int, loss_rate: float, mean_burst_length: float, rng: Generator) -> list[bool]:
    """Sample a loss mask of length `num_packets` from the two-state Gilbert model."""
    loss_probability = {True: 1 - 1 / mean_burst_length, False: loss_rate / (1 - loss_rate) / mean_burst_length}
    loss_mask = [bool(rng.random() < loss_rate)]
    for uniform_sample in rng.random(num_packets).tolist():
        loss_mask.append(uniform_sample < loss_probability[loss_mask[-1]])
    return loss_mask[1:]


def conceal_packet_losses(samples: Samples, packet_size: int, loss_mask: list[bool]) -> Samples:
    """Replace each lost packet by the last received one, fading to silence over `_FADE_OUT_PACKETS`."""
    concealed, last_received, burst_length = samples.copy(), np.zeros(packet_size, np.float32), 0
    for index, is_lost in enumerate(loss_mask):
        packet = concealed[index * packet_size : (index + 1) * packet_size]
        if is_lost:
            fade = np.maximum(1 - (burst_length + np.arange(packet_size) / packet_size) / _FADE_OUT_PACKETS, 0)
            packet[:] = (last_received * fade)[: len(packet)]
            burst_length += 1
        else:
            last_received, burst_length = packet, 0
    return concealed
