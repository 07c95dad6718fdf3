import random
import re

import pytest

from kaldiwrap.lexicon import g2p


def pronounce_word(word):
    """Apply a toy orthography with a digraph, a two-phone letter, a context rule and a silent ending."""
    for pattern, phones in [("sh", "ʃ"), ("c(?=[ei])", "s"), ("c", "k"), ("x", "ks"), ("e$", "")]:
        word = re.sub(pattern, phones, word)
    return tuple(word)


@pytest.fixture(scope="session")
def toy_entries():
    """Training entries and test entries."""
    rng = random.Random(0)
    syllables = [onset + vowel for onset in ["sh", "c", "x", "t", "m", "s", "l"] for vowel in "aeio"]
    words = dict.fromkeys("".join(rng.choices(syllables, k=rng.randint(2, 4))) for _ in range(420))
    entries = [(word, pronounce_word(word)) for word in words]
    return entries[:300], entries[300:]


@pytest.fixture(scope="session", params=["best", "tree"])
def model(request, toy_entries):
    return g2p.train(toy_entries[0], request.param)
