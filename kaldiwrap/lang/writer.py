"""Write a complete lang directory, as Kaldi's `prepare_lang.sh` does."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from kaldiwrap.formats.kaldi_text import write_rows
from kaldiwrap.formats.templating import render_template
from kaldiwrap.lang.dictionary import (
    NONSILENCE_POSITIONS,
    SILENCE_POSITIONS,
    Dictionary,
    add_position_suffixes,
    assign_disambig_indices,
)
from kaldiwrap.lang.lexicon_fst import LexiconLabels, build_lexicon_fst
from kaldiwrap.runtime.stage_cache import define_stage

WORD_BOUNDARY_TYPES = {"": "nonword", "_B": "begin", "_E": "end", "_I": "internal", "_S": "singleton"}


@dataclass(frozen=True)
class LangOptions:
    """The options of `prepare_lang.sh`."""

    position_dependent_phones: bool = True
    share_silence_phones: bool = False
    num_nonsilence_states: int = 3
    num_silence_states: int = 5
    phone_order: Sequence[str] = ()  # If set, every symbol of `get_phone_symbols`.
    word_disambig: Sequence[str] = ()
    word_boundaries: Sequence[Sequence[str]] = ()  # Rows of `word_boundary.txt`, for user-defined positions.

    def get_phone_symbols(self, dictionary: Dictionary) -> dict[str, list[str]]:
        """Map each phone to its position-dependent symbols, silence phones first."""
        kinds = (dictionary.silence_phones, SILENCE_POSITIONS), (dictionary.nonsilence_phones, NONSILENCE_POSITIONS)
        return {
            phone: [phone + position for position in positions] if self.position_dependent_phones else [phone]
            for groups, positions in kinds
            for group in groups
            for phone in group
        }


_DEFAULT_OPTIONS = LangOptions()


@define_stage(version=1)
def write_lang(
    directory: Path, dictionary: Dictionary, num_grammar_disambig: int = 1, options: LangOptions = _DEFAULT_OPTIONS
) -> None:
    """Write all but G, which may use `num_grammar_disambig` disambiguation symbols, `#0` (back-off) first."""
    (directory / "phones").mkdir(parents=True, exist_ok=True)
    entries = dictionary.entries
    disambig_indices = assign_disambig_indices(entries, options.position_dependent_phones)
    silence_disambig = f"#{max(disambig_indices) + 1}"
    word_disambig = ["#0", *(f"#g{number}" for number in range(1, num_grammar_disambig)), *options.word_disambig]
    disambig = [*(f"#{number}" for number in range(max(disambig_indices) + 2)), *word_disambig[1:]]

    phone_ids = _write_phones(directory, dictionary, disambig, options)
    vocabulary = sorted({entry.word for entry in entries})
    word_ids = _write_symbol_table(directory / "words.txt", [*vocabulary, "#0", "<s>", "</s>", *word_disambig[1:]])
    _write_txt_and_int(directory / "oov", [[dictionary.oov_word]], word_ids)
    write_rows(directory / "phones/wdisambig.txt", ([symbol] for symbol in word_disambig))
    write_rows(directory / "phones/wdisambig_phones.int", ([phone_ids[symbol]] for symbol in word_disambig))
    write_rows(directory / "phones/wdisambig_words.int", ([word_ids[symbol]] for symbol in word_disambig))

    pronunciations = [entry.phones for entry in entries]
    if options.position_dependent_phones:
        pronunciations = list(map(add_position_suffixes, pronunciations))
    words = [word_ids[entry.word] for entry in entries]
    labels = [[phone_ids[phone] for phone in phones] for phones in pronunciations]
    silence = phone_ids[dictionary.optional_silence]
    text_rows = ([entry.word, entry.word, *phones] for entry, phones in zip(entries, pronunciations, strict=True))
    write_rows(directory / "phones/align_lexicon.txt", [["<eps>", "<eps>", dictionary.optional_silence], *text_rows])
    int_rows = ([word, word, *phones] for word, phones in zip(words, labels, strict=True))
    write_rows(directory / "phones/align_lexicon.int", [[0, 0, silence], *int_rows])

    build_lexicon_fst(dictionary, LexiconLabels(words, labels, silence)).save(directory / "L.fst", "output")
    disambig_labels = [
        [*phones, phone_ids[f"#{number}"]] if number else phones
        for phones, number in zip(labels, disambig_indices, strict=True)
    ]
    loops = [(phone_ids[symbol], word_ids[symbol]) for symbol in word_disambig]
    lexicon_labels = LexiconLabels(words, disambig_labels, silence, phone_ids[silence_disambig], loops)
    build_lexicon_fst(dictionary, lexicon_labels).save(directory / "L_disambig.fst", "output")


def _write_phones(
    directory: Path, dictionary: Dictionary, disambig: Sequence[str], options: LangOptions
) -> dict[str, int]:
    silence_phones = [phone for group in dictionary.silence_phones for phone in group]
    nonsilence_phones = [phone for group in dictionary.nonsilence_phones for phone in group]
    symbols = options.get_phone_symbols(dictionary)

    def get_symbols(phones: Iterable[str]) -> list[str]:
        return [symbol for phone in phones for symbol in symbols[phone]]

    ids = _write_symbol_table(directory / "phones.txt", [*(options.phone_order or get_symbols(symbols)), *disambig])
    lists = {
        "silence": get_symbols(silence_phones),
        "context_indep": get_symbols(silence_phones),
        "nonsilence": get_symbols(nonsilence_phones),
        "optional_silence": [dictionary.optional_silence],
        "disambig": disambig,
    }
    for name, phones in lists.items():
        _write_txt_and_int(directory / "phones" / name, [[phone] for phone in phones], ids)
        write_rows(directory / f"phones/{name}.csl", [[":".join(str(ids[phone]) for phone in phones)]])

    silences = [silence_phones] if options.share_silence_phones else dictionary.silence_phones
    sets = [get_symbols(group) for group in (*silences, *dictionary.nonsilence_phones)]
    roots = [["shared", "split", *phones] for phones in sets]
    if options.share_silence_phones:
        roots[0][:2] = "not-shared", "not-split"
    questions = list(map(get_symbols, dictionary.extra_questions))
    boundaries = options.word_boundaries
    if options.position_dependent_phones:
        questions += [[phone + position for phone in nonsilence_phones] for position in NONSILENCE_POSITIONS]
        questions += [[phone + position for phone in silence_phones] for position in SILENCE_POSITIONS]
        boundaries = [[name, WORD_BOUNDARY_TYPES[name[len(phone) :]]] for phone in symbols for name in symbols[phone]]
    if boundaries:
        _write_txt_and_int(directory / "phones/word_boundary", boundaries, ids, slice(1))
    _write_txt_and_int(directory / "phones/sets", sets, ids)
    _write_txt_and_int(directory / "phones/roots", roots, ids, slice(2, None))
    _write_txt_and_int(directory / "phones/extra_questions", questions, ids)
    render_template(
        "topo",
        directory / "topo",
        speech_phones=[ids[phone] for phone in lists["nonsilence"]],
        silence_phones=[ids[phone] for phone in lists["silence"]],
        speech_states=options.num_nonsilence_states,
        silence_states=options.num_silence_states,
    )
    return ids


def _write_symbol_table(path: Path, symbols: Sequence[str]) -> dict[str, int]:
    ids = {symbol: number for number, symbol in enumerate(["<eps>", *symbols])}
    write_rows(path, ids.items())
    return ids


def _write_txt_and_int(
    stem: Path, rows: Sequence[Sequence[str]], ids: Mapping[str, int], symbol_fields: slice = slice(None)
) -> None:
    """Write `rows` to the `.txt` file, and to the `.int` file with `symbol_fields` mapped to ids."""
    write_rows(stem.with_suffix(".txt"), rows)
    int_rows = [list(row) for row in rows]
    for row in int_rows:
        row[symbol_fields] = [str(ids[symbol]) for symbol in row[symbol_fields]]
    write_rows(stem.with_suffix(".int"), int_rows)
