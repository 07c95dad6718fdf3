import json
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, special

from kaldiwrap.errors import InputError
from kaldiwrap.features.encoder import whisper
from kaldiwrap.features.encoder.cache import get_encoder_directory, prepare_encoder
from kaldiwrap.features.encoder.whisper import WhisperEncoder, compute_log_mel


@pytest.fixture(scope="module")
def tiny_checkpoint(tmp_path_factory, write_checkpoint):
    """The directory of a random encoder, and its tensors."""
    directory = tmp_path_factory.mktemp("tiny")
    return directory, write_checkpoint(directory)


@pytest.fixture(scope="module")
def encoder(tiny_checkpoint):
    return WhisperEncoder(prepare_encoder(str(tiny_checkpoint[0])), 16_000)


def test_log_mel_equals_scipys_spectrogram_through_slaneys_filters():
    samples = np.random.default_rng(0).normal(0, 0.1, 4000).astype(np.float32)
    stft = signal.ShortTimeFFT(signal.get_window("hann", 400), 160, 16_000)
    power = stft.spectrogram(samples, p0=0, p1=25, padding="even")
    mels = np.linspace(0, 15 + 27 * np.log(8) / np.log(6.4), 82)
    edges = [200 * mel / 3 if mel < 15 else 1000 * 6.4 ** ((mel - 15) / 27) for mel in mels]
    filters = [
        np.minimum((stft.f - low) / (mid - low), (high - stft.f) / (high - mid)).clip(0) * 2 / (high - low)
        for low, mid, high in zip(edges, edges[1:], edges[2:], strict=False)
    ]
    np.testing.assert_allclose(compute_log_mel(samples, 80), (np.log10(filters @ power) + 4) / 4, atol=1e-4)


def encode_with_numpy(tensors, log_mel, num_layers):
    """Whisper's encoder as Radford and others (2022) describe it, with no gains in its last norm."""

    def apply_gelu(values):
        return values * special.ndtr(values)

    def apply_layer_norm(values):
        return (values - values.mean(axis=1, keepdims=True)) / np.sqrt(values.var(axis=1, keepdims=True) + 1e-5)

    def apply_layer(name, values):
        weight, bias = tensors[f"{name}.weight"], tensors.get(f"{name}.bias", 0)
        if weight.ndim == 3:
            windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, [(1, 1), (0, 0)]), 3, axis=0)
            return np.einsum("tik,oik->to", windows, weight) + bias
        return (values @ weight.T if weight.ndim == 2 else apply_layer_norm(values) * weight) + bias

    state = apply_gelu(apply_layer("conv2", apply_gelu(apply_layer("conv1", log_mel.T))))[::2]
    state += tensors["embed_positions.weight"][: len(state)]
    for prefix in (f"layers.{index}" for index in range(num_layers)):
        inputs = apply_layer(f"{prefix}.self_attn_layer_norm", state)
        heads = (np.hsplit(apply_layer(f"{prefix}.self_attn.{part}_proj", inputs), 2) for part in "qkv")
        attended = [special.softmax(q @ k.T / 4, axis=1) @ v for q, k, v in zip(*heads, strict=True)]
        state += apply_layer(f"{prefix}.self_attn.out_proj", np.hstack(attended))
        hidden = apply_layer(f"{prefix}.fc1", apply_layer(f"{prefix}.final_layer_norm", state))
        state += apply_layer(f"{prefix}.fc2", apply_gelu(hidden))
    return apply_layer_norm(state)


@pytest.mark.parametrize("num_layers", [1, 2])
def test_the_converted_encoder_equals_a_numpy_one(tiny_checkpoint, num_layers, monkeypatch):
    monkeypatch.setattr(whisper, "_COMPUTE_TYPE", "float32")  # Only the weights are then quantised.
    directory, tensors = tiny_checkpoint
    samples = np.random.default_rng(0).normal(size=8000).astype(np.float32)
    padded = np.pad(0.5 * samples / np.abs(samples).max(), (1400, 3720))
    expected = encode_with_numpy(tensors, compute_log_mel(padded, 80), num_layers)[5:31]
    outputs = WhisperEncoder(prepare_encoder(str(directory), num_layers), 16_000).encode_samples(samples)
    assert np.abs(outputs - expected).mean() < 0.02  # The values have a deviation of 1.


@given(st.integers(1, 700_000))
def test_any_length_gives_a_frame_for_every_two_mfcc_frames(encoder, num_samples):
    outputs = encoder.encode_samples(np.zeros(num_samples, np.float32))
    assert outputs.shape == (num_samples // 320 + 1, 32) and np.isfinite(outputs).all()


@pytest.mark.parametrize("frame", [3, 480, 1050, 1999])
def test_a_click_shows_in_its_own_frame_of_any_window(encoder, frame):
    background = np.tile(np.random.default_rng(0).normal(0, 1e-3, 320), 2000).astype(np.float32)
    background[0] = 1  # So that both have the same gain.
    clicked = background.copy()
    clicked[320 * frame + 200] = 1  # The centre of MFCC frame 2 * frame.
    change = np.abs(encoder.encode_samples(clicked) - encoder.encode_samples(background)).sum(axis=1)
    assert abs(change.argmax() - frame) <= 1


def test_frames_follow_kaldis_shift_at_a_rate_that_is_no_multiple_of_100(tiny_checkpoint):
    outputs = WhisperEncoder(prepare_encoder(str(tiny_checkpoint[0])), 22_050).encode_samples(
        np.zeros(220 * 3000, np.float32)
    )
    assert len(outputs) == 1501


def test_the_identity_follows_the_weights_and_another_encoder_is_refused(tiny_checkpoint, write_checkpoint, tmp_path):
    write_checkpoint(tmp_path / "same")
    write_checkpoint(tmp_path / "other", seed=1)
    identity = prepare_encoder(str(tiny_checkpoint[0]))
    assert identity == prepare_encoder(str(tmp_path / "same")) and identity.name is None
    assert get_encoder_directory(identity, str(tmp_path / "same")) == get_encoder_directory(identity)
    with pytest.raises(InputError, match=f"is another encoder .* trained on .*{identity.digest[:12]}"):
        get_encoder_directory(identity, str(tmp_path / "other"))


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.safetensors", None, "has no model.safetensors"),
        ("model.safetensors", "version https://git-lfs.github.com/spec/v1", "is damaged"),
        ("config.json", "{", "is damaged"),
        ("config.json", {"model_type": "wav2vec2"}, "its model_type is wav2vec2"),
        ("config.json", {"encoder_layers": 3}, "is damaged"),
        ("config.json", {"d_model": 64}, "is damaged"),
        ("config.json", {"encoder_attention_heads": 5}, "is damaged"),
    ],
)
def test_a_bad_checkpoint_is_refused(write_checkpoint, tmp_path, file, content, message):
    write_checkpoint(tmp_path, seed=2)
    if content is None:
        (tmp_path / file).unlink()
    else:
        is_change = isinstance(content, dict)
        (tmp_path / file).write_text(
            json.dumps(json.loads((tmp_path / file).read_text()) | content) if is_change else content
        )
    with pytest.raises(InputError, match=message):
        prepare_encoder(str(tmp_path))


def test_a_source_must_be_a_directory_or_a_name_and_have_the_layers(tiny_checkpoint):
    with pytest.raises(InputError, match="neither a directory nor"):
        prepare_encoder("./no/such/directory")
    with pytest.raises(InputError, match="has 2 layers of dimension 32, not 3 of 32"):
        prepare_encoder(str(tiny_checkpoint[0]), 3)


def test_with_no_network_the_error_names_the_alternatives(kaldiwrap, digits, tmp_path):
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    arguments = "train", digits / "test.tsv", "--encoder", "whisper-medium.en", "-o", tmp_path / "model"
    message = kaldiwrap(*arguments, env=environment, check=False).stderr
    assert "cannot fetch the encoder openai/whisper-medium.en" in message
    assert "--encoder DIRECTORY" in message and "--preset gmm" in message
    assert not list(tmp_path.glob("model*"))
