"""The identity of a pretrained encoder, as stored in `model.json`."""

import re
from dataclasses import dataclass

from kaldiwrap.errors import InputError

HUB_NAME_PATTERN = r"[A-Za-z0-9][\w.-]{0,95}/[A-Za-z0-9][\w.-]{0,95}"
_MAX_LAYERS = 64
_MAX_FEATURE_DIM = 4096


@dataclass(frozen=True)
class EncoderIdentity:
    """`name` is the repository at huggingface.co, or None for an encoder that was read from a directory.

    `digest` is the SHA-256 of the weights, of which the first `num_layers` layers are run.
    """

    name: str | None
    digest: str
    num_layers: int
    feature_dim: int

    def __post_init__(self) -> None:
        if self.name is not None and not re.fullmatch(HUB_NAME_PATTERN, self.name, re.ASCII):
            raise InputError(f"name {self.name!r} is not of the form owner/model")
        if not re.fullmatch("[0-9a-f]{64}", self.digest):
            raise InputError(f"digest {self.digest!r} is not a SHA-256")
        if not 1 <= self.num_layers <= _MAX_LAYERS:
            raise InputError(f"num_layers must be from 1 to {_MAX_LAYERS}, not {self.num_layers}")
        if not 1 <= self.feature_dim <= _MAX_FEATURE_DIM:
            raise InputError(f"feature_dim must be from 1 to {_MAX_FEATURE_DIM}, not {self.feature_dim}")

    def get_cache_identity(self) -> object:
        """The same weights give the same outputs, by name or from a directory."""
        return [self.digest, self.num_layers]

    def __str__(self) -> str:
        return f"{self.name or 'the encoder'} (SHA-256 {self.digest[:12]})"
