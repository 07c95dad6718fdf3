"""A Whisper checkpoint in Hugging Face's layout, and its conversion to a CTranslate2 model."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from kaldiwrap.errors import InputError
from kaldiwrap.formats.binary import Floats

_CONFIG_FILE = "config.json"
_WEIGHTS_FILE = "model.safetensors"
CHECKPOINT_FILES = (_CONFIG_FILE, _WEIGHTS_FILE)
_PREFIX = "model.encoder."
_NUM_POSITIONS = 1500
_PLACEHOLDER_DIM = 8
# CTranslate2 looks these up when it loads a Whisper model.
_SPECIAL_TOKENS = ["<|endoftext|>", "<|startoftranscript|>", "<|notimestamps|>", "<|nospeech|>"]


class WhisperCheckpoint:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        for name in CHECKPOINT_FILES:
            if not (directory / name).is_file():
                expected = f"{' and '.join(CHECKPOINT_FILES)}, as published at huggingface.co/openai"
                raise InputError(f"has no {name}; an encoder directory holds Whisper's {expected}", directory)
        with self._wrap_parse_errors():
            config = json.loads((directory / _CONFIG_FILE).read_bytes())
            if config["model_type"] != "whisper":
                raise ValueError(f"its model_type is {config['model_type']}")
            self.num_layers = int(config["encoder_layers"])
            self.feature_dim = int(config["d_model"])
            self._num_heads = int(config["encoder_attention_heads"])
            self._file: Any = safe_open(directory / _WEIGHTS_FILE, "numpy")
            shape = self._read_tensor("embed_positions.weight").shape
            if shape != (_NUM_POSITIONS, self.feature_dim):
                raise ValueError(f"embed_positions has shape {shape}, expected {_NUM_POSITIONS, self.feature_dim}")
            if self._num_heads < 1 or self.feature_dim % self._num_heads:
                raise ValueError(f"{self._num_heads} attention heads do not divide d_model, {self.feature_dim}")

    @contextmanager
    def _wrap_parse_errors(self) -> Iterator[None]:
        try:
            yield
        except (SafetensorError, ValueError, LookupError, TypeError) as error:
            message = f"is damaged, or not a float32 or float16 Whisper checkpoint: {error}"
            raise InputError(message, self._directory) from error

    def compute_digest(self) -> str:
        """Return the SHA-256 of the encoder's weights, which does not depend on how the file stores them."""
        digest = hashlib.sha256(str(self._num_heads).encode())
        with self._wrap_parse_errors():
            for name in sorted(name for name in self._file.keys() if name.startswith(_PREFIX)):  # noqa: SIM118
                digest.update(self._read_tensor(name.removeprefix(_PREFIX)))
        return digest.hexdigest()

    def write_ctranslate2_model(self, output_directory: Path, num_layers: int) -> None:
        """Write an int8 CTranslate2 model of the first `num_layers` layers, with a placeholder decoder."""
        from ctranslate2.specs import WhisperSpec

        spec = WhisperSpec(num_layers, self._num_heads, 1, 1)
        with self._wrap_parse_errors():
            self._fill_encoder(spec.encoder)
            _fill_placeholder_decoder(spec.decoder)
            spec.register_vocabulary(_SPECIAL_TOKENS)
            spec.validate()
            spec.optimize("int8")
        spec.save(str(output_directory))

    def _fill_encoder(self, encoder: Any) -> None:
        self._fill_affine(encoder.conv1, "conv1")
        self._fill_affine(encoder.conv2, "conv2")
        encoder.position_encodings.encodings = self._read_tensor("embed_positions.weight")
        # The checkpoint's final gains suit only its last layer, and the head standardises its input anyway.
        _fill_identity_norm(encoder.layer_norm, self.feature_dim)
        for index, layer in enumerate(encoder.layer):
            prefix, attention = f"layers.{index}", layer.self_attention
            weights = [self._read_tensor(f"{prefix}.self_attn.{part}_proj.weight") for part in "qkv"]
            query_bias, value_bias = (self._read_tensor(f"{prefix}.self_attn.{part}_proj.bias") for part in "qv")
            attention.linear[0].weight = np.concatenate(weights)
            attention.linear[0].bias = np.concatenate([query_bias, np.zeros_like(query_bias), value_bias])
            self._fill_affine(attention.linear[1], f"{prefix}.self_attn.out_proj")
            self._fill_norm(attention.layer_norm, f"{prefix}.self_attn_layer_norm")
            self._fill_affine(layer.ffn.linear_0, f"{prefix}.fc1")
            self._fill_affine(layer.ffn.linear_1, f"{prefix}.fc2")
            self._fill_norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")

    def _fill_affine(self, spec: Any, name: str) -> None:
        spec.weight, spec.bias = self._read_tensor(f"{name}.weight"), self._read_tensor(f"{name}.bias")

    def _fill_norm(self, spec: Any, name: str) -> None:
        spec.gamma, spec.beta = self._read_tensor(f"{name}.weight"), self._read_tensor(f"{name}.bias")

    def _read_tensor(self, name: str) -> Floats:
        return np.ascontiguousarray(self._file.get_tensor(_PREFIX + name), np.float32)


def _fill_identity_norm(spec: Any, dim: int) -> None:
    spec.gamma, spec.beta = np.ones(dim, np.float32), np.zeros(dim, np.float32)


def _fill_placeholder_decoder(decoder: Any) -> None:
    """CTranslate2 requires one decoder layer, which is never run."""
    (layer,) = decoder.layer
    weight = np.ones((len(_SPECIAL_TOKENS), _PLACEHOLDER_DIM), np.float32)
    decoder.position_encodings.encodings = weight
    linears = [*layer.self_attention.linear, *layer.attention.linear, layer.ffn.linear_0, layer.ffn.linear_1]
    for spec in (decoder.embeddings, decoder.projection, *linears):
        spec.weight = weight
    for block in (decoder, layer.self_attention, layer.attention, layer.ffn):
        _fill_identity_norm(block.layer_norm, _PLACEHOLDER_DIM)
