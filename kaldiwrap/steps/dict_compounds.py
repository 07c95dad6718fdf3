"""Add compound words (multiwords) to a Kaldi dict directory, and join them in transcripts and text."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from kaldiwrap.corpus.datadir import DataDir
from kaldiwrap.errors import InputError
from kaldiwrap.formats.text import read_blocks
from kaldiwrap.lang.dict_dir import COMPOUNDS_FILE, read_dict_dir, read_fields, save_dict_dir
from kaldiwrap.lang.dictionary import Dictionary, DictionaryEntry
from kaldiwrap.lexicon import Lexicon, Pronunciation
from kaldiwrap.model.compounds import add_compound_pronunciations, split_compound_word
from kaldiwrap.text import compounds
from kaldiwrap.text.tokens import Word

logger = logging.getLogger(__name__)


def add_compounds(
    data_dir: Path, dict_dir: Path, output_directory: Path, text_paths: Sequence[Path], thresholds: Mapping[int, int]
) -> None:
    """Find compounds in the transcripts and in `text_paths`, whose spelling must match the lexicon's."""
    dictionary = read_dict_dir(dict_dir)
    silence_phones = {phone for group in dictionary.silence_phones for phone in group}
    entries_by_word: dict[Word, list[DictionaryEntry]] = {}
    for entry in sorted(dictionary.entries, key=lambda entry: -entry.probability):
        if silence_phones.isdisjoint(entry.phones):
            entries_by_word.setdefault(_parse_word(entry.word), []).append(entry)
    text = chain(["\n".join(_get_transcripts(DataDir.load(data_dir)).values())], _read_text_blocks(text_paths))
    lengths = {entries[0].word: len(entries[0].phones) for entries in entries_by_word.values()}
    compound_counts = compounds.find_compounds(text, lengths, thresholds)
    if not compound_counts:
        raise InputError("no sequence of short words is frequent enough; give a lower --threshold", data_dir)
    new_tokens = [token for token in compound_counts if _parse_word(token) not in entries_by_word]
    added = [entry for token in new_tokens for entry in _build_compound_entries(token, entries_by_word, dictionary)]
    extended = replace(dictionary, entries=[*dictionary.entries, *added])
    inputs = [data_dir, dict_dir, *text_paths]
    save_dict_dir(output_directory, extended, inputs, {COMPOUNDS_FILE: compound_counts.items()}, dict_dir)
    logger.info("Found %d compounds, such as %s", len(compound_counts), ", ".join(list(compound_counts)[:3]))


def join_compounds_in_data(data: DataDir, dict_dir: Path) -> DataDir:
    texts = _get_transcripts(data)
    lines = "\n".join(" ".join(text.split()) for text in texts.values())
    (joined,) = compounds.join([lines], _read_compounds(dict_dir))
    return replace(data, tables={**data.tables, "text": dict(zip(texts, joined.split("\n"), strict=True))})


def join_compounds_in_text(text_paths: Sequence[Path], dict_dir: Path) -> Iterator[str]:
    blocks = (block.replace("\t", " ") for block in _read_text_blocks(text_paths))
    return compounds.join(blocks, _read_compounds(dict_dir))


def _build_compound_entries(
    token: str, entries_by_word: Mapping[Word, Sequence[DictionaryEntry]], dictionary: Dictionary
) -> Iterator[DictionaryEntry]:
    """Yield entries with the first word's silence corrections and the last word's silence probability."""
    word = _parse_word(token)
    parts = split_compound_word(word)
    pronunciations = {
        part: [Pronunciation(entry.phones, entry.probability, "user") for entry in entries_by_word[part]]
        for part in parts
    }
    first, last = (dictionary.get_silence_probs(entries_by_word[part][0]) for part in (parts[0], parts[-1]))
    silence_probs = first._replace(probability=last.probability) if dictionary.sentence_silence_probs else None
    for variant in add_compound_pronunciations(Lexicon(pronunciations), [word]).entries[word]:
        yield DictionaryEntry(token, variant.phones, variant.probability, silence_probs)


def _parse_word(token: str) -> Word:
    return Word.from_token(token, "")


def _read_text_blocks(paths: Iterable[Path]) -> Iterator[str]:
    return (block for path in paths for block in read_blocks(path, normalize=False))


def _get_transcripts(data: DataDir) -> Mapping[str, str]:
    if "text" not in data.tables:
        raise InputError("there is no such file", data.directory / "text")
    return data.tables["text"]


def _read_compounds(dict_dir: Path) -> list[str]:
    if not (dict_dir / COMPOUNDS_FILE).exists():
        raise InputError(f"has no {COMPOUNDS_FILE}; make it with `kaldiwrap lexicon compounds`", dict_dir)
    return [row[0] for _, row in read_fields(dict_dir / COMPOUNDS_FILE)]
