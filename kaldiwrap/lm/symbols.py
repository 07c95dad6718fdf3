"""Symbol tables and integer encoding of text. A model's symbols are `<s>`, `</s>`, then its sorted words."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, count
from pathlib import Path

import numpy as np

from kaldiwrap.errors import InputError
from kaldiwrap.lm.trie import ABSENT, Indices
from kaldiwrap.text.tokens import UNKNOWN_WORD, split_chunks

SENTENCE_MARKERS = ("<s>", "</s>")
BOS = 0
EOS = 1
# Older toolkits write these symbols in upper case.
SPECIAL_SPELLINGS = {symbol.upper(): symbol for symbol in (*SENTENCE_MARKERS, UNKNOWN_WORD)}
CHUNK_CHARACTERS = 1 << 16
_RESERVED = ("<eps>", "#0", *SENTENCE_MARKERS)
_SENTENCES_PER_BLOCK = 20_000

# Converts (text, the language declared in its file or None) to tokens.
Tokenizer = Callable[[str, str | None], Sequence[str]]


def split_verbatim(text: str, language: str | None) -> list[str]:
    return text.split()


def build_word_list(words: Iterable[str], path: Path | None = None) -> list[str]:
    distinct = set(words)
    if reserved := distinct.intersection(_RESERVED):
        raise InputError(f"Kaldi reserves '{min(reserved)}', so it cannot be a word; remove it", path)
    return sorted(distinct)


def build_symbol_table(words: Iterable[str], path: Path | None = None) -> list[str]:
    return [*SENTENCE_MARKERS, *build_word_list(set(words).difference(SENTENCE_MARKERS), path)]


def get_symbol_ids(symbols: Sequence[str], words: Iterable[str | None], missing: int = ABSENT) -> Indices:
    """Return the index (num_words,) of each of `words` in `symbols`, or `missing`."""
    ids: dict[str | None, int] = {symbol: symbol_id for symbol_id, symbol in enumerate(symbols)}
    return np.fromiter((ids.get(word, missing) for word in words), np.int32)


def join_into_blocks(sentences: Iterable[Sequence[str]]) -> Iterator[str]:
    return map("\n".join, batched(map(" ".join, sentences), _SENTENCES_PER_BLOCK, strict=False))


def encode_text(text: Iterable[str]) -> tuple[list[str], Indices]:
    """Encode blocks of `text` as a symbol table and a stream of IDs (num_tokens,), with EOS after each sentence.

    Sentence markers in `text` count as line ends, and empty sentences are skipped.
    """
    ids: dict[str, int] = defaultdict(count().__next__)
    chunks = [np.empty(0, np.int32)]
    for lines in (lines for block in text for lines in split_chunks(block, "\n", CHUNK_CHARACTERS)):
        tokens = f"{lines}\n".replace("\n", " </s> ").split()
        chunks.append(np.fromiter(map(ids.__getitem__, tokens), np.int32, len(tokens)))
    spellings = [SPECIAL_SPELLINGS.get(token, token) for token in ids]
    symbols = build_symbol_table(spellings)
    id_map = get_symbol_ids(symbols, spellings).clip(min=EOS)
    for index, chunk in enumerate(chunks):
        chunk = id_map[chunk]
        mask = chunk != EOS
        mask[1:] |= chunk[:-1] != EOS
        chunks[index] = chunk[mask]
    return symbols, np.concatenate(chunks)


def shift_nodes(nodes: Indices, stream: Indices, order: int) -> Indices:
    """Convert the `nodes` (num_tokens,) of `order` that end at each token to those that end just before it."""
    shifted = np.roll(nodes, 1)
    shifted[np.roll(stream == EOS, 1)] = BOS + 1 if order == 1 else ABSENT
    return shifted
