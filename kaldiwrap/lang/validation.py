"""Validate a lang directory, as `utils/validate_lang.pl` does. No file is modified."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import numpy as np

from kaldiwrap.errors import InputError, ToolError
from kaldiwrap.formats.binary import Ints
from kaldiwrap.formats.fst import Fst
from kaldiwrap.formats.kaldi_text import read_rows
from kaldiwrap.formats.validation_report import ValidationReport
from kaldiwrap.lang.dictionary import is_reserved_word
from kaldiwrap.lang.directory import Lang
from kaldiwrap.lang.fst_files import read_fst
from kaldiwrap.lang.writer import WORD_BOUNDARY_TYPES
from kaldiwrap.runtime.process import build_command, run_pipeline

_PHONE_LISTS = ("silence", "nonsilence", "disambig", "context_indep", "optional_silence")
# The fields of each table that are phones.
_PHONE_TABLE_FIELDS = {"sets": slice(None), "roots": slice(2, None), "extra_questions": slice(None)}
_MAX_DETERMINIZED_STATE_RATIO = 4  # Relative to L; a valid L has fewer states after determinisation.


def validate_lang(directory: Path, determinize: bool = True) -> ValidationReport:
    if not directory.is_dir():
        raise InputError("there is no such directory", directory)
    report, lang = ValidationReport(), Lang(directory)
    phone_files = [f"phones/{name}.{kind}" for name in (*_PHONE_LISTS, *_PHONE_TABLE_FIELDS) for kind in ("txt", "int")]
    required = ["phones.txt", "words.txt", "topo", "L.fst", "L_disambig.fst", "oov.txt", "oov.int", *phone_files]
    for name in (*required, *(f"phones/{name}.csl" for name in _PHONE_LISTS)):
        if not (directory / name).is_file():
            report.add_error("there is no such file", directory / name)
    for name in () if report.errors else ("phones.txt", "words.txt"):
        with report.collect_errors():
            _check_symbol_table(directory / name)
    if not report.errors:
        _check_int_files(lang, report)
    if not report.errors:
        for check in (_check_phone_lists, _check_roots, _check_word_boundaries, _check_topology, _check_grammar_fst):
            with report.collect_errors():
                check(lang)
        with report.collect_errors():
            _check_lexicon_fsts(lang, determinize)
    return report


def _check_symbol_table(path: Path) -> None:
    symbols, numbers = set(), set()
    for line, row in enumerate(map(bytes.split, path.read_bytes().splitlines()), 1):
        if len(row) != 2 or not row[1].isdigit():
            raise InputError("expected a symbol and its integer id", path, line)
        symbol, number = row[0], int(row[1])
        if symbol in symbols or number in numbers:
            name = symbol.decode(errors="replace")
            raise InputError(f"{name} or its id {number} is also on an earlier line", path, line)
        if (symbol == b"<eps>") != (number == 0):
            raise InputError("<eps>, and no other symbol, must have id 0", path, line)
        symbols.add(symbol)
        numbers.add(number)
    if not symbols >= {b"<eps>", b"#0"}:
        raise InputError("needs both <eps> and #0", path)


def _check_int_files(lang: Lang, report: ValidationReport) -> None:
    """Check that the `.int` and `.csl` files, which scripts read, match the `.txt` files, which users edit."""
    directory, phones = lang.directory / "phones", lang.phone_ids
    fields = dict.fromkeys(_PHONE_LISTS, slice(None)) | _PHONE_TABLE_FIELDS | {"word_boundary": slice(1)}
    pairs = [(directory / f"{name}.txt", directory / f"{name}.int", phones, fields[name]) for name in fields]
    pairs += [
        (lang.directory / "oov.txt", lang.directory / "oov.int", lang.word_ids, slice(None)),
        (directory / "wdisambig.txt", directory / "wdisambig_phones.int", phones, slice(None)),
        (directory / "wdisambig.txt", directory / "wdisambig_words.int", lang.word_ids, slice(None)),
    ]
    for text_path, int_path, ids, symbol_fields in pairs:
        if text_path.exists() or int_path.exists():
            with report.collect_errors():
                _check_int_file(text_path, int_path, ids, symbol_fields)
    for name in _PHONE_LISTS:
        int_fields = [number for row in read_rows(directory / f"{name}.int") for number in row]
        if read_rows(directory / f"{name}.csl") not in ([[":".join(int_fields)]], [[]] * (not int_fields)):
            report.add_error(f"does not list the ids of {name}.int", directory / f"{name}.csl")


def _check_int_file(text_path: Path, int_path: Path, ids: Mapping[str, int], symbol_fields: slice) -> None:
    if missing_paths := [path for path in (text_path, int_path) if not path.is_file()]:
        raise InputError("there is no such file", missing_paths[0])
    rows, numbers = read_rows(text_path), read_rows(int_path)
    for line, row in enumerate(rows, 1):
        if unknown := [symbol for symbol in row[symbol_fields] if symbol not in ids]:
            raise InputError(f"{unknown[0]} is not in the symbol table", text_path, line)
        row[symbol_fields] = [str(ids[symbol]) for symbol in row[symbol_fields]]
    if rows != numbers:
        line = next((index for index, row in enumerate(rows) if [row] != numbers[index : index + 1]), len(rows)) + 1
        raise InputError(f"does not match {text_path.name}; rebuild the lang directory", int_path, line)


def _read_phones(lang: Lang, name: str, fields: slice = slice(None)) -> list[str]:
    return [symbol for row in read_rows(lang.directory / f"phones/{name}.txt") for symbol in row[fields]]


def _read_acoustic_phones(lang: Lang) -> list[str]:
    return _read_phones(lang, "silence") + _read_phones(lang, "nonsilence")


def _require_exactly_once(phones: Iterable[str], expected: Collection[str], path: Path) -> None:
    counts = Counter(phones)
    for phone in (*expected, *counts):
        if counts[phone] != (phone in expected):
            raise InputError(f"has the phone {phone} {counts[phone]} times, not {int(phone in expected)}", path)


def _check_phone_lists(lang: Lang) -> None:
    directory = lang.directory / "phones"
    phones = [phone for phone in lang.phone_ids if phone != "<eps>" and not phone.startswith("#nonterm")]
    listed_phones = _read_acoustic_phones(lang) + _read_phones(lang, "disambig")
    _require_exactly_once(listed_phones, phones, directory / "{silence,nonsilence,disambig}.txt")
    optional = _read_phones(lang, "optional_silence")
    if len(optional) != 1 or optional[0] not in _read_phones(lang, "silence"):
        raise InputError("must contain exactly one silence phone", directory / "optional_silence.txt")
    if len(lang.read_ids("oov.int")) != 1:
        raise InputError("must contain exactly one word", lang.directory / "oov.txt")


def _check_roots(lang: Lang) -> None:
    for name in ("sets", "roots"):
        phones = _read_phones(lang, name, _PHONE_TABLE_FIELDS[name])
        _require_exactly_once(phones, _read_acoustic_phones(lang), lang.directory / f"phones/{name}.txt")
    for line, row in enumerate(read_rows(path := lang.directory / "phones/roots.txt"), 1):
        if not re.fullmatch("(not-)?shared (not-)?split", " ".join(row[:2])):
            raise InputError("must begin with shared or not-shared, and then split or not-split", path, line)


def _check_word_boundaries(lang: Lang) -> None:
    if (path := lang.directory / "phones/word_boundary.txt").exists():
        _require_exactly_once(_read_phones(lang, "word_boundary", slice(1)), _read_acoustic_phones(lang), path)
        for line, row in enumerate(read_rows(path), 1):
            if len(row) != 2 or row[1] not in WORD_BOUNDARY_TYPES.values():
                raise InputError(f"expected a phone and one of {', '.join(WORD_BOUNDARY_TYPES.values())}", path, line)


def _check_topology(lang: Lang) -> None:
    path, names = lang.directory / "topo", {str(number): phone for phone, number in lang.phone_ids.items()}
    topology_phones = " ".join(re.findall(r"<ForPhones>([^<]*)</ForPhones>", path.read_text(errors="replace")))
    phones = (names.get(number, number) for number in topology_phones.split())
    _require_exactly_once(phones, _read_acoustic_phones(lang), path)


def _check_lexicon_fsts(lang: Lang, determinize: bool) -> None:
    phone_ids = [lang.phone_ids[phone] for phone in _read_acoustic_phones(lang)]
    nonterminal_ids = [number for phone, number in lang.phone_ids.items() if phone.startswith("#nonterm")]
    words = {word: number for word, number in lang.word_ids.items() if not is_reserved_word(word) and word[0] != "#"}
    word_ids = np.fromiter(words.values(), np.int64)
    for name, phones in (("L.fst", phone_ids), ("L_disambig.fst", phone_ids + lang.read_ids("phones/disambig.int"))):
        fst = read_fst(path := lang.directory / name)
        _require_labels(fst.input, [*phones, *nonterminal_ids], "phones.txt", path)
        _require_labels(fst.output, lang.word_ids.values(), "words.txt", path)
        _require_sorted(fst, fst.output, "olabel", path)
        if len(missing_ids := word_ids[~np.isin(word_ids, fst.output)]):
            word = next(word for word, number in words.items() if number == missing_ids.min())
            raise InputError(f"has no pronunciation for {len(missing_ids)} words of words.txt, such as {word}", path)
    if lang.word_ids["#0"] not in fst.output:
        raise InputError("has no #0 self-loop, so G's back-off arcs would be lost", path)
    if determinize:
        try:
            max_states = _MAX_DETERMINIZED_STATE_RATIO * len(fst.final) + 1000
            run_pipeline(build_command("fstdeterminizestar", path, os.devnull, max_states=max_states))
        except ToolError as error:
            raise error.to_input_error("cannot be determinised: words lack disambiguation symbols", path) from error


def _check_grammar_fst(lang: Lang) -> None:
    if not (path := lang.directory / "G.fst").exists():
        return
    fst = read_fst(path)
    words = {word: number for word, number in lang.word_ids.items() if word not in ("<s>", "</s>")}
    for labels in (fst.input, fst.output):
        _require_labels(labels, words.values(), "words.txt, without <s> and </s>", path)
    _require_sorted(fst, fst.input, "ilabel", path)
    if not np.isfinite(fst.final).any():
        raise InputError("accepts no sentence", path)
    # A G compiled with other word ids usually has the wrong id for #0.
    disambig_ids = [number for word, number in words.items() if word.startswith("#")]
    if ((fst.output == 0) & ~np.isin(fst.input, [0, *disambig_ids])).any() or words["#0"] in fst.output:
        raise InputError("its back-off symbol is not the #0 of words.txt; rebuild G for these words", path)
    is_epsilon = fst.output == 0  # After the check above, such arcs consume no word either.
    source, target = fst.source[is_epsilon], fst.target[is_epsilon]
    while len(source) and not (has_successor := np.isin(target, source)).all():
        source, target = source[has_successor], target[has_successor]
    if len(source):
        raise InputError("has an epsilon cycle, so no decoding graph can be built from it", path)


def _require_labels(labels: Ints, allowed: Iterable[int], table: str, path: Path) -> None:
    if len(unknown := labels[~np.isin(labels, [0, *allowed])]):
        raise InputError(f"has the label {unknown[0]}, which is not a valid id in {table}", path)


def _require_sorted(fst: Fst, labels: Ints, sort_type: str, path: Path) -> None:
    if ((np.diff(fst.source) == 0) & (np.diff(labels) < 0)).any():
        raise InputError(f"its arcs are not sorted; run fstarcsort --sort_type={sort_type} on it", path)
