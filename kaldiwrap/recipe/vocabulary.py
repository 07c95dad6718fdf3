"""Vocabulary selection, word class members and their pronunciations."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from pathlib import Path

from kaldiwrap import lm
from kaldiwrap.errors import InputError
from kaldiwrap.lexicon import Lexicon, Pronouncer, read_word_list
from kaldiwrap.lexicon.entries import describe_phone_substitutions
from kaldiwrap.lm.files import check_model
from kaldiwrap.lm.phrases import Phrase
from kaldiwrap.lm.settings import LmSettings
from kaldiwrap.lm.sources import TextReader
from kaldiwrap.model.vocabulary import PronunciationSources
from kaldiwrap.recipe.lm_text import ConditionedText
from kaldiwrap.recipe.settings import Inputs
from kaldiwrap.text.lists import read_list
from kaldiwrap.text.normalize import normalize, normalize_list_entries
from kaldiwrap.text.paragraphs import read_text_blocks
from kaldiwrap.text.tokens import UNKNOWN_WORD, Word
from kaldiwrap.text.vocabulary import build_vocabulary, is_in_word_list

logger = logging.getLogger(__name__)

_MAX_EXAMPLES = 3
_HOMOPHONE_DISCOUNT = 0.95
_FREQUENCY_SCALE = 10**10  # Converts relative frequencies to integer counts.


def check_text_inputs(inputs: Inputs, settings: LmSettings, sources: PronunciationSources) -> None:
    """Reject an invalid lexicon, list or language model before any Kaldi program starts."""
    sources.pronouncer.build_lexicon([])
    for path in inputs.words:
        read_word_list(path)
    for path in settings.classes.values():
        read_list(path)
    for path in (*inputs.lm_text, *settings.word_lists):
        next(read_text_blocks(path), None)
    if inputs.lm:
        check_model(inputs.lm)


def read_listed_phrases(paths: Iterable[Path], pronouncer: Pronouncer, languages: Sequence[str]) -> list[list[Word]]:
    """Read the normalised entries of word lists. An unlabelled entry appears once per probable language."""
    entries = [entry for path in paths for entry in read_word_list(path)]
    identified = iter(pronouncer.identify_languages([entry.text for entry in entries if not entry.language], languages))
    return [
        words
        for text, language, _ in entries
        for code in ([language] if language else [word.language for word, _ in next(identified)])
        if (words := normalize(text, code))
    ]


def select_frequent_words(
    texts: Sequence[ConditionedText], task_words: Set[Word], size: int, word_lists: Sequence[Path]
) -> list[Word]:
    """Select the words of `texts` that grow `task_words` to `size`. Texts count equally, whatever their length."""
    entries = [entry for path in word_lists for entry in read_word_list(path)] if texts else []
    frequencies: Counter[str] = Counter()
    for text in texts:
        counts, total = text.counts, sum(text.counts.values())
        if listed := [(entry.text, text.language) for entry in entries if entry.language in (None, text.language)]:
            counts = _count_listed_tokens(text, set(normalize_list_entries(listed, text.language)))
        for token, count in counts.items():
            frequencies[token] += count * _FREQUENCY_SCALE // total + 1
    tokens = build_vocabulary(frequencies, size, [word.token for word in task_words])
    return [word for word in map(Word.from_token, tokens) if word not in task_words]


def _count_listed_tokens(text: ConditionedText, listed_spellings: Set[str]) -> dict[str, int]:
    spellings = {token: Word.from_token(token).spelling for token in text.counts}
    counts = {token: text.counts[token] for token in spellings if is_in_word_list(spellings[token], listed_spellings)}
    if 2 * sum(counts.values()) < sum(text.counts.values()):
        logger.warning("The word lists lack most of %s, so few words are taken from it.", text.name)
    return counts


def pronounce_transcripts(pronouncer: Pronouncer, counts: Counter[Word]) -> Lexicon:
    lexicon = pronouncer.build_lexicon(sorted(word for word in counts if word.spelling != UNKNOWN_WORD))
    unpronounced_count = sum(counts[word] for word in lexicon.unpronounced)
    if unpronounced_count > counts.total() / 2 or not lexicon.entries:
        by_frequency = sorted(lexicon.unpronounced.items(), key=lambda item: -counts[item[0]])
        raise InputError(
            f"{unpronounced_count / counts.total():.0%} of the transcripts' words cannot be pronounced, such as "
            f"{_format_examples(dict(by_frequency))}; is the language or the lexicon the wrong one?"
        )
    if unpronounced_count:
        message = "%d words cannot be pronounced, and train as noise: %s"
        logger.warning(message, len(lexicon.unpronounced), _format_examples(lexicon.unpronounced))
    return lexicon


def build_restricted_lexicon(pronouncer: Pronouncer, words: Iterable[Word], phones: Sequence[str]) -> Lexicon:
    """Pronounce `words` using only `phones`, and log the phone substitutions."""
    lexicon, substitutions = pronouncer.build_lexicon(sorted(set(words))).restrict_to_phones(phones)
    if substitutions:
        logger.info(describe_phone_substitutions(substitutions))
    return lexicon


def pronounce_for_model(pronouncer: Pronouncer, words: Iterable[Word], phones: Sequence[str]) -> Lexicon:
    """Pronounce `words` in a model's `phones`, and warn about those that have no pronunciation."""
    lexicon = build_restricted_lexicon(pronouncer, (word for word in words if word.spelling != UNKNOWN_WORD), phones)
    if lexicon.unpronounced:
        message = "%d words cannot be pronounced, so will not be recognised: %s"
        logger.warning(message, len(lexicon.unpronounced), _format_examples(lexicon.unpronounced))
    return lexicon


def discount_rare_homophones(lexicon: Lexicon, counts: Counter[Word]) -> Lexicon:
    """Break LM ties between homophones in favour of the one with the highest transcript count in `counts`."""
    max_counts: Counter[tuple[str, ...]] = Counter()
    for word, variants in lexicon.entries.items():
        for variant in variants:
            max_counts[variant.phones] = max(max_counts[variant.phones], counts[word])
    entries = {
        word: [
            variant._replace(probability=variant.probability * _HOMOPHONE_DISCOUNT)
            if counts[word] < max_counts[variant.phones]
            else variant
            for variant in variants
        ]
        for word, variants in lexicon.entries.items()
    }
    return Lexicon(entries, lexicon.unpronounced)


def _format_examples(reasons: Mapping[Word, str]) -> str:
    examples = [f"{word.spelling} ({reason})" for word, reason in list(reasons.items())[:_MAX_EXAMPLES]]
    return ", ".join(examples + ["..."] * (len(reasons) > _MAX_EXAMPLES))


def read_classes(class_lists: Mapping[str, Path], languages: Sequence[str]) -> lm.WordClasses:
    """Read class member lists. A member with no language label, such as a city name, gets all `languages`."""
    members: dict[str, dict[Phrase, float]] = defaultdict(dict)
    for name, path in class_lists.items():
        for language in languages:
            members[name] |= lm.read_phrases(path, TextReader([language], tagged=True).speak)
    return lm.WordClasses(members)


def get_member_words(classes: lm.WordClasses) -> set[Word]:
    return {Word.from_token(token) for members in classes.members.values() for member in members for token in member}


def select_pronounceable_members(classes: lm.WordClasses, lexicon: Lexicon) -> lm.WordClasses:
    lexicon_tokens, selected = {word.token for word in lexicon.entries}, {}
    for token, members in classes.members.items():
        if not (weights := {member: members[member] for member in members if lexicon_tokens.issuperset(member)}):
            raise InputError(f"no member of the class {token} can be pronounced")
        selected[token[1:-1]] = weights
    return lm.WordClasses(selected)
