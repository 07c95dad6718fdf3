"""Make utterance ids and speaker labels unique across corpora, changing as few as possible."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from kaldiwrap.corpus.cells import normalize_file_name
from kaldiwrap.corpus.utterance import CorpusEntry

_CorpusEntries = Sequence[tuple[Path, list[CorpusEntry]]]

_PLACEHOLDER_SPEAKER_PATTERN = re.compile(
    r"(?i)(?:s|sp|spk|spkr|speaker|tier)[ _-]?(?:\d{0,3}|[a-z])|\d{1,2}|[a-z]"
    r"|unknown|default|male|female|agent|caller|customer|interviewer|interviewee|participant|train|dev|test"
)


def is_placeholder_speaker(speaker: str) -> bool:
    """Check whether `speaker` is a generic label, such as `spk1` or `caller`, and not a person."""
    return bool(_PLACEHOLDER_SPEAKER_PATTERN.fullmatch(speaker))


def disambiguate_ids(corpora: _CorpusEntries) -> None:
    """Qualify colliding ids with segment times, file extensions, directory names or corpus names."""
    entries_by_id: defaultdict[str, list[tuple[Path, CorpusEntry]]] = defaultdict(list)
    for path, entries in corpora:
        first_entries: dict[str, CorpusEntry] = {}
        for entry in entries:
            if entry.has_explicit_id and (earlier := first_entries.setdefault(entry.id, entry)) is not entry:
                entry.error = f"this id is already used on line {earlier.origin.line}"
            if entry.audio and not entry.error:
                entries_by_id[entry.id].append((path, entry))
    for group in entries_by_id.values():
        if len(group) > 1:
            _qualify_ids(group)
    # Remaining collisions are audio listed twice, or a qualified id that another utterance already has.
    entries = [entry for group in entries_by_id.values() for _, entry in group]
    used_ids = {entry.id for entry in entries}
    occurrences: Counter[str] = Counter()
    for entry in sorted(entries, key=lambda entry: not entry.has_explicit_id):
        name = entry.id
        occurrences[name] += 1
        if occurrences[name] > 1:
            while f"{name}-{occurrences[name]}" in used_ids:
                occurrences[name] += 1
            entry.id = f"{name}-{occurrences[name]}"
            used_ids.add(entry.id)


def disambiguate_speakers(corpora: _CorpusEntries) -> None:
    """Qualify a placeholder label that several corpora use for audio in different directories."""
    if len(corpora) < 2:
        return
    entries_by_speaker: defaultdict[str, defaultdict[Path, list[CorpusEntry]]] = defaultdict(lambda: defaultdict(list))
    for path, entries in corpora:
        for entry in entries:
            if entry.speaker and is_placeholder_speaker(entry.speaker):
                entries_by_speaker[entry.speaker][path].append(entry)
    for speaker, by_corpus in entries_by_speaker.items():
        directories = [{entry.audio.path.parent for entry in entries if entry.audio} for entries in by_corpus.values()]
        if len(directories) > 1 and not set.intersection(*directories):
            names = _find_unique_suffixes([_get_corpus_path_parts(path) for path in by_corpus])
            for name, entries in zip(names, by_corpus.values(), strict=True):
                for entry in entries:
                    entry.speaker = f"{name}/{speaker}"


def _qualify_ids(group: list[tuple[Path, CorpusEntry]]) -> None:
    explicit = [(path, entry) for path, entry in group if entry.has_explicit_id]
    suffixes = _find_unique_suffixes([(*_get_corpus_path_parts(path), entry.id) for path, entry in explicit])
    for (_, entry), suffix in zip(explicit, suffixes, strict=True):
        entry.id = suffix
    implicit = [(entry, entry.audio) for _, entry in group if entry.audio and not entry.has_explicit_id]
    files = list({audio.path for _, audio in implicit})
    stems_differ = len({path.with_suffix("") for path in files}) == len(files)
    path_parts = [(*path.parent.parts, path.stem if stems_differ else path.name) for path in files]
    names = dict(zip(files, _find_unique_suffixes(path_parts), strict=True))
    segment_counts = Counter(audio.path for audio in {audio for _, audio in implicit})
    for entry, audio in implicit:
        entry.id = normalize_file_name(names[audio.path])
        if segment_counts[audio.path] > 1 and audio.is_segment:
            entry.id += f"-{audio.start:.2f}-" + ("end" if audio.end is None else f"{audio.end:.2f}")
        if segment_counts[audio.path] > 1 and audio.channel is not None:
            entry.id += f"-ch{audio.channel}"


def _get_corpus_path_parts(path: Path) -> tuple[str, ...]:
    path = path.resolve()
    return (*path.parent.parts, path.name if path.is_dir() else path.stem)


def _find_unique_suffixes(paths: list[tuple[str, ...]]) -> list[str]:
    """Return the shortest equal-depth suffixes that distinguish the distinct `paths`."""
    depth = 1
    while len({parts[-depth:] for parts in paths}) < len(set(paths)):
        depth += 1
    return ["/".join(parts[-depth:]) for parts in paths]
