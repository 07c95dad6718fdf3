"""Tokenisation of text files for language models: verbatim, normalised, or language-tagged."""

import logging
import re
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path

from kaldiwrap.errors import InputError
from kaldiwrap.lm.classes import WordClasses
from kaldiwrap.lm.files import read_model, read_phrases
from kaldiwrap.lm.graph import WordGraph
from kaldiwrap.lm.symbols import SENTENCE_MARKERS, build_word_list
from kaldiwrap.text.condition import condition
from kaldiwrap.text.language_packs import canonicalize_language_code
from kaldiwrap.text.normalize import normalize
from kaldiwrap.text.paragraphs import read_text_blocks
from kaldiwrap.text.tokens import UNKNOWN_WORD, Word

logger = logging.getLogger(__name__)

_SAMPLE_CHARACTERS = 100_000
_PUNCTUATED = re.compile(r"\w\w[,.;:!?](?!\S)")


class TextReader:
    """Reads tokens verbatim if `languages` is empty, and otherwise normalises text to spoken form.

    Words are tagged if there are several languages (one per file), or if `tagged` is set.
    """

    def __init__(self, languages: Sequence[str] = (), tagged: bool = False) -> None:
        self.languages = [canonicalize_language_code(language) for language in languages]
        self.tagged = tagged or len(set(self.languages)) > 1
        if tagged and not languages:
            raise InputError("words can be tagged only with a language; give --language")

    def read_blocks(self, paths: Sequence[Path]) -> Iterator[str]:
        """Yield blocks of complete lines from `paths`, one sentence per line."""
        for path, language in zip(paths, self._get_file_languages(paths), strict=True):
            for block in condition([path], language) if language else _read_verbatim(path):
                if self.tagged:
                    tokens = {token: tag_token(token, language) for token in set(block.split())}
                    block = "\n".join(" ".join(map(tokens.__getitem__, line.split())) for line in block.split("\n"))
                yield block

    def read_sentences(self, paths: Sequence[Path]) -> Iterator[list[str]]:
        return (line.split() for block in self.read_blocks(paths) for line in block.split("\n") if line)

    def speak(self, text: str, language: str | None) -> list[str]:
        """Tokenise the `text` of a list or grammar entry. `language` defaults to the reader's first language."""
        if not self.languages:
            return text.replace("’", "'").split()
        words = normalize(text, canonicalize_language_code(language) if language else self.languages[0])
        return [tag_token(*word) if self.tagged else word.spelling for word in words]

    def read_classes(self, class_lists: Mapping[str, Path]) -> WordClasses:
        return WordClasses({name: read_phrases(path, self.speak) for name, path in class_lists.items()})

    def read_model_graphs(
        self, paths: Sequence[Path], class_lists: Mapping[str, Path], lexicon_words: Container[str] | None = None
    ) -> list[WordGraph]:
        """Build the graph of each model in `paths`: tagged, with classes expanded, restricted to `lexicon_words`."""
        graphs = []
        for path, language in zip(paths, self._get_file_languages(paths), strict=True):
            classes = TextReader([language] if language else [], self.tagged).read_classes(class_lists)
            model = read_model(path)
            names = {word: tag_token(word, language) if self.tagged else word for word in model.words}
            if lexicon_words is not None:
                names = {word: name for word, name in names.items() if name in lexicon_words or name in classes.members}
                if not names.keys() - {UNKNOWN_WORD}:
                    raise InputError("none of its words is in the lexicon; check their case and tags", path)
            graphs.append(classes.to_graph(model.renamed(names.get)))
        return graphs

    def _get_file_languages(self, paths: Sequence[Path]) -> list[str]:
        if len(self.languages) not in (0, 1, len(paths)):
            raise InputError(f"give one language, or one for each of the {len(paths)} files in their order")
        return self.languages if len(self.languages) > 1 else (self.languages or [""]) * len(paths)


def tag_token(token: str, language: str) -> str:
    """Tag `token` with `language`, unless it already has a tag or is a special or class token."""
    return token if token[0] + token[-1] in ("<>", "[]") else Word.from_token(token, language).token


def _read_verbatim(path: Path) -> Iterator[str]:
    for index, block in enumerate(read_text_blocks(path)):
        sample = "" if index else block[:_SAMPLE_CHARACTERS]
        if 25 * len(_PUNCTUATED.findall(sample)) > len(sample.split()):
            logger.warning("%s has punctuation, which is taken as part of words; --language removes it.", path)
        if "#0" in block or "<eps>" in block:
            build_word_list(set(block.split()).difference(SENTENCE_MARKERS), path)  # raises, naming the path
        yield block.replace("’", "'")
