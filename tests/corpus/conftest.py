import zlib

import numpy as np
import pytest
import soundfile


@pytest.fixture
def write_audio(tmp_path):
    """Write a noise recording, seeded by its name, under `tmp_path`."""

    def write_noise(name, seconds=1.0, rate=8000, channels=1, gain=0.1):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        noise = np.random.default_rng(zlib.crc32(name.encode())).normal(size=(round(seconds * rate), channels))
        soundfile.write(path, (gain * noise).clip(-1, 1), rate)
        return path

    return write_noise


@pytest.fixture
def write_text(tmp_path):
    def write_lines(name, *lines):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return path

    return write_lines
