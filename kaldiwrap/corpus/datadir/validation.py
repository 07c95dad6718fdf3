"""Validate a data directory, as `utils/validate_data_dir.sh` does, by file and line. No file is modified."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from itertools import batched, pairwise
from pathlib import Path

from kaldiwrap.corpus.datadir.directory import DataDir, KeyType, list_table_names
from kaldiwrap.formats.keyed_table import (
    ExpectedKeys,
    KeyedTable,
    find_key_line,
    list_line_numbers,
    parse_columns,
    read_line_chunks,
)
from kaldiwrap.formats.validation_report import ValidationReport

_FIX_HINT = "`kaldiwrap data fix` repairs this"
SPEAKER_ORDER_HINT = "Kaldi needs the speaker id as a prefix of each utterance id; `kaldiwrap data import` adds it"
_MISSING_FILE_MESSAGES = {
    "feats.scp": "there is no such file; compute the features, or give --no-feats",
    "text": "there is no such file; if there are no transcripts, give --no-text",
    "spk2utt": f"there is no such file; {_FIX_HINT}",
}
_TEXT_BATCH_SIZE = 500  # transcripts
_RESERVED_WORD_PATTERN = re.compile(r"(?<!\S)(?:</?s>|#0)(?!\S)")
_ASCII_CONTROL_BYTES = bytes([*range(9), *range(14, 28), 127])
_C1_CONTROL_PATTERN = re.compile(rb"\xc2[\x80-\x84\x86-\x9f]")
UNSUPPORTED_WHITESPACE = re.compile(r"[^\S \t\n]")  # Kaldi splits words only at spaces and tabs.


def _parse_float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _is_valid_segment(value: str) -> bool:
    try:
        _, start, end = value.split()
        return 0 <= float(start) < float(end) < math.inf
    except ValueError:
        return False


def _is_valid_transcript(text: str) -> bool:
    """Check one line or a batch. Substring tests come first, because they are much faster than the regex."""
    data = text.encode()
    if ("#" in text or "s>" in text) and _RESERVED_WORD_PATTERN.search(text):
        return False
    return len(data.translate(None, _ASCII_CONTROL_BYTES)) == len(data) and not _C1_CONTROL_PATTERN.search(data)


_DURATION_RULE = (lambda value: 0 < _parse_float(value) < math.inf), "a duration above 0"
_WARP_RULE = (lambda value: 0.5 < _parse_float(value) < 1.5), "a warp factor between 0.5 and 1.5"
# (predicate, description) for each standard Kaldi table. User-defined tables are copied and may lack keys.
VALUE_RULES: dict[str, tuple[Callable[[str], object], str]] = {
    **dict.fromkeys(["spk2utt", "feats.scp", "cmvn.scp", "vad.scp", "utt2lang", "utt2uniq"], (bool, "a value")),
    "utt2spk": (re.compile(r"\S+").fullmatch, "one speaker id, without whitespace"),
    "text": (_is_valid_transcript, "words other than <s>, </s> and #0, and no control character"),
    "wav.scp": (re.compile("[^~]").match, "a path without ~, or a command that ends in |"),
    "segments": (_is_valid_segment, "a recording, a start and a later end, in seconds"),
    "utt2dur": _DURATION_RULE,
    "reco2dur": _DURATION_RULE,
    "utt2num_frames": (lambda value: value.isdecimal() and value.strip("0"), "an integer above 0"),
    "spk2gender": ({"m", "f"}.__contains__, "m or f"),
    "utt2warp": _WARP_RULE,
    "spk2warp": _WARP_RULE,
    "reco2file_and_channel": (re.compile(r"\S+\s+[AB1]").fullmatch, "a file name, and then A or B"),
}


def validate_data_dir(directory: Path, required: Collection[str], check_speaker_order: bool = True) -> ValidationReport:
    report, tables = ValidationReport(), dict[str, KeyedTable]()
    names = [name for name in list_table_names(directory, ["spk2utt"]) if name in VALUE_RULES]
    for name in sorted({"utt2spk", "spk2utt", *required, *(["wav.scp"] if "segments" in names else [])}):
        if name not in names:
            report.add_error(_MISSING_FILE_MESSAGES.get(name, "there is no such file"), directory / name)
    expected_keys = ExpectedKeys(())
    for name in sorted(names, key="utt2spk".__ne__):
        with report.collect_errors():
            tables[name] = _read_and_check_table(directory / name, expected_keys, report)
            expected_keys = ExpectedKeys(tables[name]) if name == "utt2spk" else expected_keys
    spk2utt = tables.pop("spk2utt", None)
    if not tables.get("utt2spk"):
        if "utt2spk" in tables:
            report.add_error("is empty", directory / "utt2spk")
        return report

    data = DataDir(directory, tables)
    _check_keys(data, report)
    if spk2utt is not None:
        _check_spk2utt(data, spk2utt, report)
    if check_speaker_order and (utterance := data.find_speaker_order_violation()):
        message = f"'{utterance}' sorts after the previous line, but its speaker sorts before; {SPEAKER_ORDER_HINT}"
        report.add_error(message, directory / "utt2spk", find_key_line(directory / "utt2spk", utterance))
    if len(data.spk2utt) == 1 < len(data.utterances):
        report.add_warning("there is only one speaker, so Kaldi's scripts can run only one job", directory / "utt2spk")
    return report


def _read_and_check_table(path: Path, expected_keys: ExpectedKeys, report: ValidationReport) -> KeyedTable:
    chunks = list(read_line_chunks(path))
    if format_error := next(_find_format_errors(path), None):
        report.add_error(f"{format_error[0]}; {_FIX_HINT}", path, format_error[1])
    table = expected_keys.match_table(chunks) or _parse_and_check_order(path, chunks, report)
    check_values(path, table, report)
    return table


def _parse_and_check_order(path: Path, chunks: list[str], report: ValidationReport) -> KeyedTable:
    keys, values = parse_columns(chunks)
    table = dict(zip(keys, values, strict=True))
    if len(keys) > len(table) or keys != sorted(keys):
        unsorted = [index for index, (previous, key) in enumerate(pairwise(keys), 1) if key <= previous]
        previous, key = keys[unsorted[0] - 1 : unsorted[0] + 1]
        message = f"'{key}' is repeated" if key == previous else f"'{key}' should come before '{previous}'"
        report.add_error(f"{message}; {_FIX_HINT}", path, list_line_numbers(chunks)[unsorted[0]], len(unsorted))
    return table


def check_values(path: Path, table: KeyedTable, report: ValidationReport) -> None:
    if invalid_keys := find_invalid_values(path.name, table):
        key, (_, expected) = invalid_keys[0], VALUE_RULES[path.name]
        message = f"'{key}' has {table[key][:60]!r}, where Kaldi expects {expected}"
        report.add_error(message, path, find_key_line(path, key), len(invalid_keys))


def find_invalid_values(name: str, table: KeyedTable) -> list[str]:
    """Return the keys of `table` whose values violate `VALUE_RULES[name]`."""
    is_valid, _ = VALUE_RULES[name]
    values = iter(table.values())
    if name == "text":
        values = map("\n".join, batched(values, _TEXT_BATCH_SIZE, strict=False))
    elif not name.endswith(".scp"):  # Other tables have many duplicate values.
        values = iter(set(values))
    if all(map(is_valid, values)):
        return []
    return [key for key, value in table.items() if not is_valid(value)]


def _find_format_errors(path: Path) -> Iterator[tuple[str, int]]:
    """Yield (message, line) for encodings and whitespace that kaldiwrap accepts but Kaldi's scripts do not."""
    content = path.read_bytes()
    try:
        text = content.decode()
    except UnicodeDecodeError as error:
        yield "is not UTF-8", content.count(b"\n", 0, error.start) + 1
        return
    offsets = {
        "has a byte-order mark": text.find("\ufeff"),
        "has Windows line endings": text.find("\r"),
        "has no trailing newline": len(text) if text[-1:] not in "\n" else -1,
    }
    if path.name == "text" and not text.isascii() and (space := UNSUPPORTED_WHITESPACE.search(text)):
        offsets["has Unicode whitespace that Kaldi treats as part of a word"] = space.start()
    if whitespace := re.match(r"\s", text) or re.search(r"\n\s", text):
        offsets["has a line that is blank or does not begin with its key"] = whitespace.end() - 1
    yield from ((message, text.count("\n", 0, offset) + 1) for message, offset in offsets.items() if offset >= 0)


def _check_keys(data: DataDir, report: ValidationReport) -> None:
    expected: dict[KeyType, Collection[str]] = {
        KeyType.UTTERANCE: data.utt2spk.keys(),
        KeyType.SPEAKER: data.spk2utt.keys(),
        KeyType.RECORDING: set(data.utt2reco.values()) if "segments" in data.tables else (),
    }
    for name, table in data.tables.items():
        key_type, path = data.get_key_type(name), data.directory / name
        if data.has_expected_keys(name) or table.keys() == expected[key_type]:
            continue
        source_name = "segments" if key_type is KeyType.RECORDING else "utt2spk"
        if missing := [key for key in expected[key_type] if key not in table]:
            first_key, location = min(missing), source_name
            if key_type is KeyType.UTTERANCE:
                location += f":{find_key_line(data.directory / source_name, first_key)}"
            message = f"lacks the {key_type.value} '{first_key}' of {location}; {_FIX_HINT}"
            report.add_error(message, path, count=len(missing))
        if extra := [key for key in table if key not in expected[key_type]]:
            message = f"the {key_type.value} '{extra[0]}' is not in {source_name}; {_FIX_HINT}"
            report.add_error(message, path, find_key_line(path, extra[0]), len(extra))


def _check_spk2utt(data: DataDir, spk2utt: KeyedTable, report: ValidationReport) -> None:
    speakers, path = sorted({*spk2utt, *data.spk2utt}), data.directory / "spk2utt"
    if mismatched := [speaker for speaker in speakers if spk2utt.get(speaker, "").split() != data.spk2utt.get(speaker)]:
        message = f"the utterances of '{mismatched[0]}' are not those in utt2spk; {_FIX_HINT}"
        report.add_error(message, path, find_key_line(path, mismatched[0]), len(mismatched))
