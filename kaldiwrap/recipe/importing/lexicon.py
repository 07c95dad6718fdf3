"""The phones, words and pronunciations of a Kaldi lang directory, converted to kaldiwrap's names."""

import logging
import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from kaldiwrap.errors import InputError
from kaldiwrap.formats.kaldi_text import read_rows
from kaldiwrap.lang.dictionary import SILENCE, SPOKEN_NOISE, strip_position_suffix
from kaldiwrap.lang.directory import Lang
from kaldiwrap.lang.fst_files import read_fst
from kaldiwrap.lexicon import Lexicon
from kaldiwrap.lexicon.entries import Pronunciation, rank_pronunciations
from kaldiwrap.lexicon.phonology.arpabet import convert_arpabet, is_arpabet
from kaldiwrap.steps.directories import require_files
from kaldiwrap.text import compounds
from kaldiwrap.text.characters import fold
from kaldiwrap.text.language_packs import is_language_code
from kaldiwrap.text.tokens import UNKNOWN_WORD, Word

logger = logging.getLogger(__name__)

_MIN_ARPABET_FRACTION = 0.8
HIDDEN_WORD_PREFIX = "#"  # Words with this prefix are omitted from hypotheses.

PhoneIds = tuple[int, ...]


class ImportedLang:
    """`kaldi_phone_of` maps each of the model's phones to Kaldi's, without a word-position suffix."""

    def __init__(self, directory: Path) -> None:
        required_files = "phones/align_lexicon.int", "phones/silence.int", "phones/optional_silence.int", "oov.int"
        self.lang = lang = Lang(require_files(directory, "lang", "words.txt", "phones.txt", "L.fst", *required_files))
        self._base_phone_of = {phone_id: strip_position_suffix(name) for name, phone_id in lang.phone_ids.items()}
        self._variants: dict[int, list[PhoneIds]] = defaultdict(list)
        for word, _, *phones in (map(int, row) for row in read_rows(lang.directory / required_files[0])):
            if word and phones:
                self._variants[word].append(tuple(phones))
        (silence_id, *_), (self._oov_id, *_) = lang.read_ids(required_files[2]) or [0], lang.read_ids("oov.int")
        if not silence_id:
            raise InputError("has no optional silence, which a model needs between words", directory)
        oov_first_phones = (variant[0] for variant in self._variants[self._oov_id])
        noise_id = next((phone for phone in oov_first_phones if phone in lang.silence_ids), silence_id)
        self._silence_phones = {self._base_phone_of[phone] for phone in lang.silence_ids}
        phone_ids = (phone for variants in self._variants.values() for variant in variants for phone in variant)
        phone_counts = Counter(map(self._base_phone_of.__getitem__, phone_ids))
        nonsilence = [self._base_phone_of[phone] for phone in lang.read_ids("phones/nonsilence.int")]
        nonsilence = sorted(set(nonsilence), key=lambda kaldi_phone: (-phone_counts[kaldi_phone], kaldi_phone))
        arpabet_phones = list(filter(is_arpabet, nonsilence))
        is_mostly_arpabet = len(arpabet_phones) >= _MIN_ARPABET_FRACTION * len(nonsilence)
        self.is_arpabet = is_mostly_arpabet and any(len(phone) > 1 for phone in arpabet_phones)
        self.kaldi_phone_of = {SILENCE: self._base_phone_of[silence_id], SPOKEN_NOISE: self._base_phone_of[noise_id]}
        for kaldi_phone in [*nonsilence, *sorted(self._silence_phones - set(self.kaldi_phone_of.values()))]:
            self._add_phone(kaldi_phone, self.is_arpabet and kaldi_phone in arpabet_phones)
        if self.is_arpabet:  # Without stress marks, AH and ER are also the reduced vowels.
            for kaldi_phone in (kaldi_phone for kaldi_phone in arpabet_phones if kaldi_phone.upper() in ("AH", "ER")):
                self.kaldi_phone_of.setdefault(convert_arpabet([f"{kaldi_phone}0"])[0], kaldi_phone)

    def _add_phone(self, kaldi_phone: str, to_ipa: bool) -> None:
        """Name a phone. If several have one IPA symbol, like AA0 and AA1, the first gets it, and so new words."""
        name = kaldi_phone
        if to_ipa:
            stressed = re.sub(r"^(AH|ER)$", r"\g<1>1", kaldi_phone.upper())
            name = "".join(convert_arpabet([stressed]))
            name += kaldi_phone[-1] if name in self.kaldi_phone_of and kaldi_phone[-1].isdigit() else ""
        while name in self.kaldi_phone_of:
            name += "'"
        self.kaldi_phone_of[name] = kaldi_phone

    @property
    def phones(self) -> list[str]:
        return sorted(self.kaldi_phone_of.keys() - {SILENCE, SPOKEN_NOISE})

    def get_old_phone_ids(self, phone_ids: Mapping[str, int]) -> list[int]:
        """Return Kaldi's phone id for each of the model's `phone_ids`, which are always position-dependent."""
        kaldi_ids, old_ids = self.lang.phone_ids, [0]
        for name in sorted(phone_ids, key=phone_ids.__getitem__)[1:]:
            if (kaldi_phone := self.kaldi_phone_of.get(base_name := strip_position_suffix(name))) is not None:
                old_ids.append(kaldi_ids.get(kaldi_phone + name[len(base_name) :]) or kaldi_ids[kaldi_phone])
        return old_ids

    def build_lexicon(self, language: str) -> tuple[Lexicon, dict[str, str]]:
        """Return the case-folded lexicon, and the token for each symbol of `words.txt`."""
        name_of = {kaldi_phone: name for name, kaldi_phone in reversed(self.kaldi_phone_of.items())}
        probabilities, tokens = self._read_pronunciation_probabilities(), {}
        entries: dict[Word, list[Pronunciation]] = defaultdict(list)
        symbols = (symbol for symbol, word_id in self.lang.word_ids.items() if self._variants.get(word_id))
        words = {symbol: _parse_word(symbol, language) for symbol in symbols}
        vocabulary = set(words.values())
        for symbol, word in words.items():
            word_id = self.lang.word_ids[symbol]
            variants = [[self._base_phone_of[phone] for phone in variant] for variant in self._variants[word_id]]
            if word_id == self._oov_id and variants == [[self.kaldi_phone_of[SPOKEN_NOISE]]]:
                tokens[symbol] = UNKNOWN_WORD
                continue
            if not vocabulary.issuperset(Word(part, word.language) for part in compounds.split(word.spelling)):
                word = word._replace(spelling=word.spelling.replace(compounds.JOINER, "-"))
            if all(map(self._silence_phones.issuperset, variants)):
                word = word._replace(spelling=HIDDEN_WORD_PREFIX + word.spelling)
            tokens[symbol] = word.token
            entries[word] += rank_pronunciations(
                Pronunciation(tuple(name_of[phone] for phone in names), probabilities.get((word_id, ids), 1.0), "user")
                for names, ids in zip(variants, self._variants[word_id], strict=True)
            )
        return Lexicon({word: rank_pronunciations(variants) for word, variants in entries.items()}), tokens

    def _read_pronunciation_probabilities(self) -> dict[tuple[int, PhoneIds], float]:
        """Sum the probabilities of L's word arcs by pronunciation, for words that have several."""
        fst = read_fst(self.lang.directory / "L.fst")
        if sum(map(math.isfinite, fst.final)) > 1:  # Separate final states with and without silence.
            logger.warning("%s has word-dependent silence probabilities, which are not imported", self.lang.directory)
        columns = (column.tolist() for column in (fst.source, fst.input, fst.output, fst.target, fst.cost))
        arcs = list(zip(*columns, strict=True))
        next_state = {(source, phone): target for source, phone, word, target, _ in arcs if not word}

        def has_path(state: int | None, phones: Sequence[int]) -> bool:
            for phone in phones:
                state = next_state.get((state, phone))
            return state is not None

        totals: dict[tuple[int, PhoneIds], float] = defaultdict(float)
        for _, phone, word, target, cost in arcs:
            if len(variants := self._variants.get(word, ())) > 1:
                matching = [variant for variant in variants if variant[0] == phone and has_path(target, variant[1:])]
                totals[word, max(matching, key=len, default=())] += math.exp(-cost)
        return totals


def _parse_word(symbol: str, language: str) -> Word:
    spelling, tag = Word.from_token(symbol, language)
    return Word(fold(spelling), tag) if is_language_code(tag) else Word(fold(symbol), language)
