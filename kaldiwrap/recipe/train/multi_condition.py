"""Multi-condition training: channel simulation and data augmentation of the training set."""

import zlib
from collections.abc import Set
from dataclasses import replace
from typing import NamedTuple

from kaldiwrap.audio.channel import AugmentationChannel, Channel
from kaldiwrap.corpus import Problem, TranscribedUtterance, Utterance
from kaldiwrap.features.speaker_groups import compute_shuffle_key
from kaldiwrap.recipe.settings import Settings
from kaldiwrap.recipe.simulation import assign_calls, run_simulation_stage
from kaldiwrap.recipe.train.data import SpeechData
from kaldiwrap.runtime.stage_cache import Workspace


class TrainingSet(NamedTuple):
    """`held_out` and `tuning_keys` are keys of `speech`, and cover every augmented version of an utterance."""

    speech: SpeechData
    held_out: Set[str] = frozenset()
    tuning_keys: Set[str] = frozenset()


def simulate_conditions(
    workspace: Workspace, original: TrainingSet, settings: Settings, stage_name: str = "channel"
) -> TrainingSet:
    """Apply the channel and add augmented copies. Copies get new speakers, for per-channel CMVN and fMLLR."""
    copies = {name: copy for name, copy in sorted(settings.copies.items()) if copy.share}
    if not copies and not settings.channel:
        return original
    speech = original.speech
    id_to_key = {original_id: recording.key for original_id, recording in speech.recordings.items()}
    words = {utterance.id: transcript for utterance, transcript in speech.transcribed}
    babble_pool = [utterance for utterance in speech.utterances if id_to_key[utterance.id] not in original.held_out]
    problems: dict[str, Problem] = {}

    def simulate_channel(name: str, utterances: list[Utterance], channel: Channel) -> list[Utterance]:
        channel = replace(channel, sample_rate=channel.sample_rate or settings.sample_rate)
        corpus = run_simulation_stage(workspace, name, utterances, channel, babble_pool)
        problems.update((problem.id, problem) for problem in corpus.problems)
        return corpus.utterances

    originals = speech.utterances
    if settings.channel:
        originals = simulate_channel(stage_name, originals, settings.channel)
    versions, copy_names = [(utterance, utterance.id) for utterance in originals], {}
    for name, copy in copies.items():
        selected = _sample_calls(speech.utterances, copy, name)
        copy = replace(copy, seed=copy.seed + zlib.crc32(name.encode()))
        for utterance in simulate_channel(f"{stage_name}-{name}", selected, copy):
            speaker = None if utterance.speaker is None else f"{utterance.speaker} (copy {name})"
            renamed = replace(utterance, id=f"{utterance.id} (copy {name})", speaker=speaker)
            versions.append((renamed, utterance.id))
            copy_names[renamed.id] = name
    versions.sort(key=lambda version: version[0].id)
    augmented = replace(
        speech,
        transcribed=[TranscribedUtterance(utterance, words[original_id]) for utterance, original_id in versions],
        # Without a channel, the feature stage reports unreadable originals.
        problems=[*speech.problems, *(problems.values() if settings.channel else [])],
        copy_names=copy_names,
    )

    def get_version_keys(keys: Set[str]) -> set[str]:
        return augmented.get_keys(utterance.id for utterance, original_id in versions if id_to_key[original_id] in keys)

    return TrainingSet(augmented, get_version_keys(original.held_out), get_version_keys(original.tuning_keys))


def check_channels(settings: Settings) -> None:
    for channel in (settings.channel, *settings.copies.values(), Channel(codec=settings.codecs)):
        if channel:
            channel.check_resources()


def make_codec_settings(settings: Settings, codec: str) -> Settings:
    """Return the settings of a bundle member, which passes all speech, including copies, through `codec`."""
    return replace(
        settings,
        codecs=(),
        channel=replace(settings.channel or Channel(), codec=(codec,)),
        copies={name: replace(copy, codec=(codec,)) for name, copy in settings.copies.items()},
    )


def _sample_calls(utterances: list[Utterance], copy: AugmentationChannel, name: str) -> list[Utterance]:
    """Sample the fraction `copy.share` of whole calls, so that each has enough speech for speaker adaptation."""
    utt2call = assign_calls(utterances, copy.call_seconds)
    ordered = sorted(set(utt2call.values()), key=lambda call: compute_shuffle_key(f"{name} {call}"))
    selected = set(ordered[: round(copy.share * len(ordered))])
    return [utterance for utterance in utterances if utt2call[utterance.id] in selected]
