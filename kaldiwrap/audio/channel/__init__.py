"""Channel simulation for data augmentation: speed perturbation, reverberation, noise, codecs and packet loss."""

from kaldiwrap.audio.channel.codecs import CODECS, apply_codec, detect_codec, resolve_codec_name
from kaldiwrap.audio.channel.settings import AugmentationChannel, Channel
from kaldiwrap.audio.channel.simulator import Simulator

__all__ = ["CODECS", "AugmentationChannel", "Channel", "Simulator", "apply_codec", "detect_codec", "resolve_codec_name"]
