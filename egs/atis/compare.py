"""Print the per-word test perplexity of a word trigram and a class trigram, built as `kaldiwrap train` does."""

import random
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from common.scripting import build_parser, report_errors

from kaldiwrap.formats.text import read_lines, read_text
from kaldiwrap.lexicon import Pronouncer
from kaldiwrap.lm.settings import LmSettings
from kaldiwrap.recipe.lm_tokens import Sentence, Vocabulary
from kaldiwrap.recipe.ngrams import estimate_models, perplexity_of
from kaldiwrap.recipe.settings import Settings
from kaldiwrap.recipe.vocabulary import get_member_words, read_classes
from kaldiwrap.scoring.tables import format_markdown_table, format_with_interval
from kaldiwrap.scoring.wer import compute_bootstrap_sums
from kaldiwrap.text.normalize import normalize
from kaldiwrap.text.tokens import Word

NEW_CITIES = ("albuquerque", "anchorage", "baton rouge", "el paso", "honolulu", "omaha", "sacramento", "tulsa")
COST_SCALE = 1000  # the bootstrap sums integers


def compare_perplexities(
    settings: LmSettings, train: list[Sentence], test: list[Sentence], all_words: set[Word]
) -> list[str]:
    """Compare the two models over one vocabulary: `all_words` plus the class members' words."""
    pronouncer, word_list = (Pronouncer(), sorted(all_words | get_member_words(read_classes(settings.classes, ["en"]))))
    phones, columns = pronouncer.build_lexicon(word_list).phones, []
    for variant in (replace(settings, classes={}), settings):
        vocabulary = Vocabulary(variant, train, word_list, [], pronouncer, phones)
        models = estimate_models(variant, vocabulary, train)
        results = [result for query in test if (result := perplexity_of(models, vocabulary, [query]))]
        columns += [[round(COST_SCALE * result.cost) for result in results], [result.words + 1 for result in results]]
    sums = np.vstack([np.sum(columns, axis=1), compute_bootstrap_sums(list(zip(*columns, strict=True)))])
    words, classes = np.exp(sums[:, ::2] / COST_SCALE / sums[:, 1::2]).T
    statistics = words, classes, 100 * (classes / words - 1)
    return [format_with_interval(samples[0], np.percentile(samples[1:], [2.5, 97.5])) for samples in statistics]


def substitute_new_cities(settings: LmSettings, queries: list[Sentence]) -> list[Sentence]:
    cities, choose = read_classes({"city": settings.classes["city"]}, ["en"]), random.Random(0).choice
    rewritten = (cities.rewrite_sentence([word.token for word in query]) for query in queries)
    return [
        normalize(" ".join(choose(NEW_CITIES) if token == "[city]" else token for token in tokens), "en")
        for tokens in rewritten
    ]


def build_table(config: Path, data: Path, temporary_directory: Path) -> str:
    settings = Settings.load(config=config).language_model
    train, test = (
        [normalize(line, "en") for _, line in read_lines(data / f"{split}.txt")] for split in ("train", "test")
    )
    random.Random(0).shuffle(train)
    words = {word for query in train for word in query}
    rows = [
        [f"{size:,}", "As written", *compare_perplexities(settings, train[:size], test, words)]
        for size in (100, 500, len(train))
    ]
    (temporary_directory / "city.txt").write_text(
        "\n".join([read_text(settings.classes["city"]), *NEW_CITIES]), "utf-8"
    )
    extended = replace(settings, classes=settings.classes | {"city": temporary_directory / "city.txt"})
    rows.append(
        [
            f"{len(train):,}",
            "New cities",
            *compare_perplexities(extended, train, substitute_new_cities(settings, test), words),
        ]
    )
    return format_markdown_table(
        ["Training queries", "Test queries", "Words", "Classes", "Change, %"], rows, num_label_columns=2
    )


if __name__ == "__main__":
    arguments = build_parser(__doc__, config="settings that name the classes", data="prepare.py's output").parse_args()
    with report_errors(), tempfile.TemporaryDirectory() as directory:
        print(build_table(arguments.config, arguments.data, Path(directory)))
