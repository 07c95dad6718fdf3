"""Vocabulary selection: the task's words, then the most frequent words of a large text."""

import heapq
from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import accumulate

from kaldiwrap.text.characters import strip_clitics
from kaldiwrap.text.tokens import UNKNOWN_WORD


def count_words(text: Iterable[str]) -> Counter[str]:
    """Count the words in lines, or blocks of lines, of conditioned `text`."""
    counts: Counter[str] = Counter()
    for block in text:
        counts.update(block.split())
    return counts


def build_vocabulary(
    counts: Mapping[str, int], size: int, task_words: Iterable[str] = (), word_list: Container[str] | None = None
) -> list[str]:
    """Select all `task_words`, then the most frequent words that are in `word_list`, up to `size` in total."""
    task = dict.fromkeys(word for word in task_words if word != UNKNOWN_WORD)
    others = (
        word
        for word in counts
        if word not in task and word != UNKNOWN_WORD and (word_list is None or is_in_word_list(word, word_list))
    )
    return [*task, *heapq.nsmallest(size - len(task), others, key=lambda word: (-counts[word], word))]


def coverage(vocabulary: Sequence[str], counts: Mapping[str, int], sizes: Iterable[int]) -> dict[int, float]:
    """Return, for each of `sizes`, the fraction of tokens in `counts` that `vocabulary[:size]` covers."""
    covered = [0, *accumulate(counts.get(word, 0) for word in vocabulary)]
    total = sum(counts.values()) or 1
    return {size: covered[min(size, len(vocabulary))] / total for size in sizes}


def is_in_word_list(word: str, word_list: Container[str]) -> bool:
    return word in word_list or strip_clitics(word) in word_list
