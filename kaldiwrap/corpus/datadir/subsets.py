"""Select subsets of a data directory, as `utils/subset_data_dir.sh` does."""

import logging
import random
from collections.abc import Callable, Sequence
from pathlib import Path

from kaldiwrap.corpus.datadir.directory import DataDir
from kaldiwrap.errors import InputError
from kaldiwrap.formats.keyed_table import parse_columns, read_line_chunks

logger = logging.getLogger(__name__)

_SEED = 0


def select_subset(data: DataDir, count: int, method: str = "spread") -> list[str]:
    """Select `count` utterances; non-random methods match Kaldi. `shortest` needs `utt2num_frames` or `utt2dur`."""
    utterances = data.utterances
    if count > len(utterances) and method != "per_spk":
        raise InputError(f"has only {len(utterances):,} utterances, not {count:,}", data.directory)
    selectors: dict[str, Callable[[], list[str]]] = {
        "spread": lambda: _sample_evenly(utterances, count),
        "first": lambda: utterances[:count],
        "last": lambda: utterances[-count:],
        "random": lambda: _sample_randomly(utterances, count),
        "shortest": lambda: _sort_by_length(data)[:count],
        "per_spk": lambda: [
            utterance
            for speaker_utterances in data.spk2utt.values()
            for utterance in speaker_utterances[:: max(1, len(speaker_utterances) // count)][:count]
        ],
        "speakers": lambda: _sample_speakers(data, count),
    }
    return selectors[method]()


def select_from_list(data: DataDir, path: Path, by_speaker: bool) -> list[str]:
    """Select by the first field of each line of `path`: a speaker id if `by_speaker`, else an utterance id."""
    listed_ids = set(parse_columns(read_line_chunks(path))[0])
    if not (matched_ids := [key for key in (data.spk2utt if by_speaker else data.utt2spk) if key in listed_ids]):
        raise InputError(f"lists no {'speaker' if by_speaker else 'utterance'} of {data.directory}", path)
    if unknown := listed_ids.difference(matched_ids):
        logger.warning("%s: %d ids, such as %s, are not in %s", path, len(unknown), min(unknown), data.directory)
    return [utterance for name in matched_ids for utterance in data.spk2utt[name]] if by_speaker else matched_ids


def select_held_out(data: DataDir, percent: float) -> list[str]:
    """Select `percent` of the speakers, or of the utterances if there are too few speakers."""
    speakers = list(data.spk2utt)
    if (count := min(round(len(speakers) * percent / 100), len(speakers) - 1)) > 0:
        return [utterance for speaker in _sample_randomly(speakers, count) for utterance in data.spk2utt[speaker]]
    logger.warning("There are too few speakers to hold any out, so both subsets have the same speakers.")
    return _sample_randomly(data.utterances, max(1, round(len(data.utterances) * percent / 100)))


def _sample_evenly(utterances: Sequence[str], count: int) -> list[str]:
    """Take half of `count` from each half of `utterances`, recursively, as `subset_scp.pl` does."""
    if count == 0 or count >= len(utterances):
        return list(utterances[:count])
    middle = len(utterances) // 2
    return _sample_evenly(utterances[:middle], count // 2) + _sample_evenly(utterances[middle:], count - count // 2)


def _sample_randomly(ids: Sequence[str], count: int) -> list[str]:
    return random.Random(_SEED).sample(ids, count)


def _sort_by_length(data: DataDir) -> list[str]:
    lengths = data.tables.get("utt2num_frames") or data.tables["utt2dur"]
    utt2length = dict(zip(lengths, map(float, lengths.values()), strict=True))
    return sorted(data.utterances, key=utt2length.__getitem__)


def _sample_speakers(data: DataDir, count: int) -> list[str]:
    selected: list[str] = []
    for speaker in _sample_randomly(list(data.spk2utt), len(data.spk2utt)):
        if len(selected) < count:
            selected += data.spk2utt[speaker]
    return selected
