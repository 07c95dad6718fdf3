"""LibriSpeech's test-clean, split by speaker for the Read speech task."""

from dataclasses import replace
from pathlib import Path

from kaldiwrap.corpus import Utterance, read_corpus

HELD_OUT_SPEAKERS = {"dev": ("908", "2830", "5105", "8224"), "test": ("61", "1320", "4077", "6930")}


def read_librispeech(directory: Path) -> list[Utterance]:
    return [replace(utterance, language="en") for utterance in read_corpus([directory]).utterances]


def read_training_split(directory: Path) -> list[Utterance]:
    held_out = {speaker for speakers in HELD_OUT_SPEAKERS.values() for speaker in speakers}
    return [utterance for utterance in read_librispeech(directory) if utterance.speaker not in held_out]
