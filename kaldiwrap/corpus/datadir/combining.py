"""Combine data directories, prefix their ids, and apply speed perturbation."""

import logging
import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace

from kaldiwrap.corpus.datadir.directory import DataDir, KeyType
from kaldiwrap.errors import InputError
from kaldiwrap.formats.keyed_table import KeyedTable, find_key_line

logger = logging.getLogger(__name__)

_FEATURE_TABLES = ("feats.scp", "cmvn.scp", "vad.scp", "utt2num_frames")


def combine_data_dirs(parts: Sequence[DataDir]) -> DataDir:
    """Merge `parts`, omitting tables that any lacks. If one has `segments`, the others need `utt2dur`."""
    completed_parts = [_add_default_tables(part, parts) for part in parts]
    tables = {}
    for name in dict.fromkeys(name for part in completed_parts for name in part.tables):
        if directories_without := [part.directory for part in completed_parts if name not in part.tables]:
            logger.warning("%s is omitted, since %s has none", name, directories_without[0])
        else:
            tables[name] = _merge_tables(completed_parts, name)
    files = {}
    for name in dict.fromkeys(name for part in parts for name in part.files):
        contents = [part.files[name] for part in parts if name in part.files]
        if len({tuple(content.split()) for content in contents}) > 1:
            if name == "frame_shift" and "feats.scp" in tables:
                raise InputError("the directories' features have different frame shifts; recompute them")
            logger.warning("%s is omitted, since it differs between the directories", name)
        elif len(contents) == len(parts):
            files[name] = contents[0]
    stm = list(dict.fromkeys(line for part in parts for line in part.stm)) if all(part.stm for part in parts) else []
    stm.sort(key=lambda line: "" if line.startswith(";;") else line.split()[0])
    return replace(parts[0], tables=tables, files=files, stm=stm)


def add_id_prefixes(
    data: DataDir, utterance_prefix: str = "", speaker_prefix: str = "", recording_prefix: str = ""
) -> DataDir:
    """Prefix the ids of `data`; `utt2uniq` maps each new utterance id to the original."""
    if not (utterance_prefix or speaker_prefix or recording_prefix):
        return data
    if re.search(r"\s", utterance_prefix + speaker_prefix + recording_prefix):
        raise InputError("an id prefix cannot contain whitespace")
    tables = {"utt2uniq": _build_identity_table(data)} if utterance_prefix else {}
    tables |= {**data.tables, "utt2spk": _map_values(data.utt2spk, lambda name: speaker_prefix + name)}
    if "segments" in tables:
        tables["segments"] = _map_values(tables["segments"], lambda value: recording_prefix + value)
    prefixes = {
        KeyType.UTTERANCE: utterance_prefix,
        KeyType.SPEAKER: speaker_prefix,
        KeyType.RECORDING: recording_prefix,
    }
    for name, table in tables.items():
        prefix = prefixes[data.get_key_type(name)]
        tables[name] = {prefix + key: value for key, value in table.items()}
    return replace(data, tables=tables)


def perturb_data_dir_speed(data: DataDir, factor: float) -> DataDir:
    """Copy `data` at `factor` times the speed, with new speaker ids and without features."""
    if "wav.scp" not in data.tables:
        raise InputError("there is no such file, and speed perturbation needs the audio", data.directory / "wav.scp")
    tables = {name: table for name, table in data.tables.items() if name not in _FEATURE_TABLES}
    if factor == 1:
        return replace(data, tables=tables, files={}, stm=[])

    def scale_time(seconds: str) -> str:
        return f"{float(seconds) / factor:.4f}"

    def scale_segment(value: str) -> str:
        recording, start, end = value.split()
        return f"{recording} {scale_time(start)} {scale_time(end)}"

    transforms: dict[str, Callable[[str], str]] = {
        "wav.scp": lambda value: _build_speed_command(value, factor),
        "segments": scale_segment,
        "utt2dur": scale_time,
        "reco2dur": scale_time,
    }
    tables |= {name: _map_values(tables[name], transform) for name, transform in transforms.items() if name in tables}
    prefix = f"sp{factor}-"
    return add_id_prefixes(replace(data, tables=tables, files={}, stm=[]), prefix, prefix, prefix)


def _build_speed_command(wav_scp_value: str, factor: float) -> str:
    # -R seeds SoX's dither, which makes the features reproducible.
    sox = "sox -R -V1 -t wav {} -t wav - speed " + f"{factor} |"
    if wav_scp_value.endswith("|"):
        return f"{wav_scp_value} {sox.format('-')}"
    if re.search(r":\d+$", wav_scp_value):
        return f"wav-copy {shlex.quote(wav_scp_value)} - | {sox.format('-')}"
    return sox.format(shlex.quote(wav_scp_value))


def _map_values(table: KeyedTable, transform: Callable[[str], str]) -> KeyedTable:
    return {key: transform(value) for key, value in table.items()}


def _build_identity_table(data: DataDir) -> KeyedTable:
    return {utterance: utterance for utterance in data.utterances}


def _add_default_tables(part: DataDir, parts: Sequence[DataDir]) -> DataDir:
    """Generate `segments` and `utt2uniq` for `part` if another of `parts` has them."""
    tables = dict(part.tables)
    missing_names = {name for other in parts for name in other.tables} - tables.keys()
    if "segments" in missing_names:
        tables["segments"] = {key: f"{key} 0 {seconds}" for key, seconds in tables["utt2dur"].items()}
    if "utt2uniq" in missing_names:
        tables["utt2uniq"] = _build_identity_table(part)
    return replace(part, tables=tables)


def _merge_tables(parts: Sequence[DataDir], name: str) -> KeyedTable:
    merged: dict[str, str] = {}
    for part in parts:
        table, path = dict(part.tables[name].items()), part.directory / name
        conflicts = sorted(key for key in merged.keys() & table.keys() if merged[key] != table[key])
        if conflicts and name == "cmvn.scp":
            message = "%s: %d speakers keep an earlier directory's CMVN statistics; run `kaldiwrap features cmvn`"
            logger.warning(message, path, len(conflicts))
        elif conflicts:
            other_directory = next(candidate.directory for candidate in parts if conflicts[0] in candidate.tables[name])
            message = f"'{conflicts[0]}' has another value in {other_directory}; `kaldiwrap data copy` can add a prefix"
            raise InputError(message, path, find_key_line(path, conflicts[0]) if path.exists() else None)
        merged |= table | {key: merged[key] for key in conflicts}
    return merged
