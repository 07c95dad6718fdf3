"""Checking a `words.txt` against lattices, whose word ids another table would silently misinterpret."""

import json
import re
import unicodedata
from collections.abc import Mapping
from itertools import islice
from pathlib import Path

from kaldiwrap.decoding.lattice_archives import read_lattices
from kaldiwrap.errors import InputError
from kaldiwrap.formats.digest_records import compute_file_digest, read_json_record
from kaldiwrap.formats.kaldi_text import read_rows, read_symbols
from kaldiwrap.steps.job_archives import LATTICES, list_job_files
from kaldiwrap.text.characters import fold

_RECORD_FILE = "lattice_words.json"
_LANGUAGE_TAG = re.compile(r"(?<=.)@[a-z]{2,3}(-\w+)*$")
_SPECIAL_SYMBOL = re.compile(r"#g?\d+|<eps>|</?s>")
_MAX_CHECKED_LATTICES = 100
# decode_fmllr.sh prunes its lattices after logging their best paths, which may remove a few words.
_MAX_MISSING_WORDS = 2
_MAX_MISSING_FRACTION = 0.1


def strip_language_tag(token: str) -> str:
    return _LANGUAGE_TAG.sub("", unicodedata.normalize("NFC", token))


def record_symbol_table(decode_directory: Path, word_ids: Mapping[str, int]) -> None:
    """Save `word_ids` with the archives' digests, since a Kaldi script may later overwrite the lattices."""
    archives = list_job_files(decode_directory, LATTICES)
    record = {"archives": list(map(compute_file_digest, archives)), "words": word_ids}
    (decode_directory / _RECORD_FILE).write_text(json.dumps(record))


def require_matching_symbol_table(archive: Path, words_path: Path) -> None:
    """Compare with the recorded table or Kaldi's decoder log, ignoring case, language tags and extra words."""
    words = {word_id: word for word, word_id in read_symbols(words_path).items()}
    record = read_json_record(archive.with_name(_RECORD_FILE))
    is_recorded = record and compute_file_digest(archive) in record.get("archives", ())
    if mismatch := _find_record_mismatch(record["words"], words) if is_recorded else _find_log_mismatch(archive, words):
        message = f"is not the table that {archive} was decoded with: {mismatch}"
        raise InputError(f"{message}; give the graph that made them, or its lang directory", words_path)


def fold_word(word: str) -> str:
    """Remove the language tag and fold the case."""
    return fold(strip_language_tag(word))


def _find_record_mismatch(recorded_ids: Mapping[str, int], words: Mapping[int, str]) -> str | None:
    for word, word_id in recorded_ids.items():
        name = words.get(word_id, word)
        if name != word and fold_word(name) != fold_word(word) and not _SPECIAL_SYMBOL.fullmatch(word):
            return f"word {word_id} is {word} in the lattices, and {name} here"
    return None


def _find_log_mismatch(archive: Path, words: Mapping[int, str]) -> str | None:
    """Check that the lattices contain the best-path words that Kaldi's decoder logged."""
    job = re.fullmatch(r"lat\.(\d+)\.gz", archive.name)
    if not job or not (log_path := archive.parent / f"log/decode.{job[1]}.log").is_file():
        return None
    best_paths, num_words, missing = {row[0]: row[1:] for row in read_rows(log_path) if row}, 0, []
    for key, arcs in islice(read_lattices(archive), _MAX_CHECKED_LATTICES):
        lattice_words = {fold_word(words.get(word_id, "")) for word_id in {arc.word for arc in arcs}}
        num_words += len(best_paths.get(key, ()))
        missing += [(key, word) for word in best_paths.get(key, ()) if fold_word(word) not in lattice_words]
    if len(missing) <= max(_MAX_MISSING_WORDS, _MAX_MISSING_FRACTION * num_words):
        return None
    key, word = missing[0]
    return f"with it the lattices lack {len(missing)} of {num_words} words of {log_path}, such as {word} in {key}"
