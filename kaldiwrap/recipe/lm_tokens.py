"""The LM vocabulary (words, compounds and word classes), and tokenisation of text with it."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from kaldiwrap import lm
from kaldiwrap.lexicon import Pronouncer
from kaldiwrap.lm.settings import POOLED, LmSettings
from kaldiwrap.lm.symbols import join_into_blocks
from kaldiwrap.model.compounds import add_compound_pronunciations
from kaldiwrap.recipe.lm_text import ConditionedText
from kaldiwrap.recipe.vocabulary import (
    get_member_words,
    pronounce_for_model,
    read_classes,
    select_frequent_words,
    select_pronounceable_members,
)
from kaldiwrap.text import compounds
from kaldiwrap.text.blocks import minimal_blocks
from kaldiwrap.text.tokens import Word

logger = logging.getLogger(__name__)

Sentence = Sequence[Word]
_MAX_COUNTED_SENTENCES = 50_000  # Per text, for estimating class member weights.


def rank_languages(sentences: Iterable[Sentence]) -> list[str]:
    counts = Counter(word.language for sentence in sentences for word in sentence)
    return [language for language, _ in counts.most_common()]


class Vocabulary:
    """The task words (from `sentences` and `listed_words`), extended with frequent words of `texts`.

    Each of `parts` names one n-gram model: a language, or `POOLED` for all languages.
    """

    def __init__(
        self,
        settings: LmSettings,
        sentences: Sequence[Sentence],
        listed_words: Sequence[Word],
        texts: Sequence[ConditionedText],
        pronouncer: Pronouncer,
        phones: Sequence[str],
    ) -> None:
        self._settings, self._texts = settings, texts
        task_words = {*chain(*sentences), *listed_words}
        text_words = select_frequent_words(texts, task_words, settings.vocabulary_size, settings.word_lists)
        languages = sorted({word.language for word in task_words})
        classes = {
            part: read_classes(settings.classes, [code for code in languages if self._get_part(code) == part])
            for part in dict.fromkeys(map(self._get_part, languages))
        }
        members = {word for part_classes in classes.values() for word in get_member_words(part_classes)}
        self.lexicon = pronounce_for_model(pronouncer, [*task_words, *text_words, *members], phones)
        self._task_words, self._listed_words, self._all_words = (
            self.lexicon.entries.keys() & words for words in (task_words, listed_words, [*task_words, *text_words])
        )
        self.parts = sorted({self._get_part(word.language) for word in self._task_words})
        self._compounds: list[str] = []
        self.classes = {part: self._weight_members(classes[part], part, sentences) for part in self.parts}
        if settings.compounds:
            self._add_compounds(sentences, self._all_words - members)

    def find_held_out_oovs(self, held_out: Sequence[Sentence], transcripts: Sequence[Sentence]) -> set[str]:
        """Return the tokens that occur only in `held_out`, in languages that occur outside it too."""
        seen_words = {*chain(*transcripts), *self._listed_words, *chain(*map(get_member_words, self.classes.values()))}
        languages = {word.language for word in seen_words}
        tokens = {word.token for word in chain(*held_out) if word not in seen_words and word.language in languages}
        return tokens.difference(*(text.counts for text in self._texts), *map(compounds.split, self._compounds))

    def get_task_tokens(self, part: str) -> list[str]:
        return self._get_tokens(part, self._task_words) + self.classes[part].tokens

    def get_listed_tokens(self, part: str) -> list[str]:
        return self._get_tokens(part, self._listed_words)

    def get_text_tokens(self, text: ConditionedText) -> list[str]:
        part = self._get_part(text.language)
        words = (word for word in self._all_words if word.language == text.language)
        return self._get_tokens(part, words) + self.classes[part].tokens

    def get_texts(self, part: str) -> list[ConditionedText]:
        return [text for text in self._texts if self._get_part(text.language) == part]

    def tokenize_sentences(self, part: str, sentences: Iterable[Sentence]) -> list[list[str]]:
        """Tokenise the `sentences` that are mostly in `part`, joining compounds but not substituting classes."""
        selected = (words for words in sentences if words and self._get_part(rank_languages([words])[0]) == part)
        lines = (" ".join(word.token for word in words) for words in selected)
        return [line.split() for line in self._join_compounds(lines)]

    def rewrite_text(self, text: ConditionedText) -> Iterable[str]:
        """Return blocks of lines with compounds and classes substituted, ready for n-gram counting."""
        blocks = self._join_compounds(self._read_filtered_blocks(text))
        return self.classes[self._get_part(text.language)].rewrite_text(blocks)

    def _get_part(self, language: str) -> str:
        return POOLED if self._settings.multilingual == POOLED else language

    def _get_tokens(self, part: str, words: Iterable[Word]) -> list[str]:
        return sorted(word.token for word in words if self._get_part(word.language) == part)

    def _join_compounds(self, blocks: Iterable[str]) -> Iterable[str]:
        return compounds.join(blocks, self._compounds) if self._compounds else blocks

    def _read_filtered_blocks(self, text: ConditionedText) -> Iterator[str]:
        if not (length := self._settings.block_length):
            return text.read_blocks()
        return minimal_blocks(text.read_blocks(), {word.token for word in self.lexicon.entries}, length)

    def _weight_members(self, classes: lm.WordClasses, part: str, sentences: Sequence[Sentence]) -> lm.WordClasses:
        """Drop unpronounceable members, and estimate the weights of an unweighted class from the text."""
        if not classes.members:
            return classes
        classes = select_pronounceable_members(classes, self.lexicon)
        samples = (
            islice((line.split() for block in text.read_blocks() for line in block.split("\n")), _MAX_COUNTED_SENTENCES)
            for text in self.get_texts(part)
        )
        counted = classes.reweight_by_counts(chain(self.tokenize_sentences(part, sentences), *samples)).members
        members = {
            token[1:-1]: weights if len(set(weights.values())) > 1 else counted[token]
            for token, weights in classes.members.items()
        }
        return lm.WordClasses(members)

    def _add_compounds(self, sentences: Sequence[Sentence], words: set[Word]) -> None:
        phone_counts = {word.token: len(self.lexicon.entries[word][0].phones) for word in words}
        thresholds = dict(enumerate(self._settings.compound_counts, 2))
        for language in sorted({word.language for word in words}):
            lines = ([word.token for word in sentence] for sentence in sentences if sentence[0].language == language)
            texts = (self._read_filtered_blocks(text) for text in self._texts if text.language == language)
            counts = compounds.find_compounds(chain(join_into_blocks(lines), *texts), phone_counts, thresholds)
            self._compounds += sorted(counts.keys() - self._compounds)
        logger.info("Compound words: %d", len(self._compounds))
        compound_words = set(map(Word.from_token, self._compounds))
        self.lexicon = add_compound_pronunciations(self.lexicon, sorted(compound_words))
        self._all_words |= compound_words
