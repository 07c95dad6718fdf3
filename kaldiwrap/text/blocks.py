"""The minimal-block filter: select the in-vocabulary word sequences of a large text."""

import logging
from collections.abc import Collection, Iterable, Iterator
from itertools import groupby

logger = logging.getLogger(__name__)


def minimal_blocks(
    text: Iterable[str],
    vocabulary: Collection[str],
    min_length: int = 5,
    *,
    marks: bool = False,
    whole_sentences: bool = False,
) -> Iterator[str]:
    """Yield each run of at least `min_length` in-vocabulary words as a line, from blocks of conditioned `text`.

    No run crosses a sentence boundary. With `marks`, a run has `<s>` only if it starts its sentence and
    `</s>` only if it ends it. With `whole_sentences`, only complete sentences are output.
    """
    vocabulary_words, input_word_count, output_word_count = set(vocabulary), 0, 0
    start_mark, end_mark = ("<s> ", " </s>") if marks else ("", "")
    for block in text:
        lines = []
        for words in map(str.split, block.split("\n")):
            input_word_count += len(words)
            if vocabulary_words.issuperset(words):
                runs: Iterable[tuple[bool, Iterable[str]]] = [(True, words)]
            else:
                runs = [] if whole_sentences else groupby(words, vocabulary_words.__contains__)
            end = 0
            for in_vocabulary, group in runs:
                run = list(group)
                start, end = end, end + len(run)
                if in_vocabulary and len(run) >= max(min_length, 1):
                    output_word_count += len(run)
                    lines.append(f"{start_mark * (start == 0)}{' '.join(run)}{end_mark * (end == len(words))}\n")
        if lines:
            yield "".join(lines)
    logger.info("Kept %s of %s words.", f"{output_word_count:,}", f"{input_word_count:,}")
