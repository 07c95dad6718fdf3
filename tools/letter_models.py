"""Rebuild the built-in letter models from wordfreq's lists: `pip install wordfreq==3.1.1`, then run this."""

import re
from itertools import islice

import wordfreq

from kaldiwrap.text.identify import DEFAULT_LANGUAGES, GENERIC_MODEL_CODE, LETTER_MODELS_DIRECTORY
from kaldiwrap.text.letter_model import LetterModel

# wordfreq's other Latin-script languages. Small models of them separate their text from the default languages'.
OTHER_LANGUAGES = "ca cs da fil hu id is lt lv nb nl pl pt ro sh sk sl tr vi".split()  # noqa: SIM905
LATIN_WORD = re.compile("[a-zà-öø-ɏḀ-ỿ]+")
LIST_SIZE = 200_000
# Each word counts once, and once more for each time that it would occur in a text of this many words.
TEXT_SIZE = 50_000


def read_frequencies(language: str, size: str, count: int) -> dict[str, float]:
    entries = wordfreq.get_frequency_dict(language, size).items()
    return dict(islice(((word, frequency) for word, frequency in entries if LATIN_WORD.fullmatch(word)), count))


def expand_to_text(words: dict[str, float]) -> list[str]:
    return [word for word, frequency in words.items() for _ in range(round(frequency * TEXT_SIZE))]


def main() -> None:
    lists = {language: read_frequencies(language, "large", LIST_SIZE) for language in DEFAULT_LANGUAGES}
    max_frequencies: dict[str, float] = {}
    for words in lists.values():
        max_frequencies |= {
            word: frequency for word, frequency in words.items() if frequency > max_frequencies.get(word, 0)
        }
    for language, words in lists.items():
        # Every list contains other languages' words and names, so assign each word to where it is most frequent.
        distinctive = [word for word, frequency in words.items() if frequency == max_frequencies[word]]
        LetterModel.train(distinctive + expand_to_text(words), max_ngrams=200_000).save(
            LETTER_MODELS_DIRECTORY / f"{language}.npz"
        )
    pooled = []
    for language in OTHER_LANGUAGES:
        words = read_frequencies(language, "small", 20_000)
        distinctive = [word for word, frequency in words.items() if frequency > max_frequencies.get(word, 0)]
        LetterModel.train(distinctive + expand_to_text(words), max_ngrams=15_000).save(
            LETTER_MODELS_DIRECTORY / f"{language}.npz"
        )
        pooled += distinctive
    LetterModel.train(pooled, order=3, max_ngrams=10_000).save(LETTER_MODELS_DIRECTORY / f"{GENERIC_MODEL_CODE}.npz")


if __name__ == "__main__":
    main()
