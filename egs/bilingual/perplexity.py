"""Print the perplexity of each test set under its monolingual model and under the pooled model."""

from pathlib import Path

from common.scripting import build_parser

from kaldiwrap import lm
from kaldiwrap.corpus import read_corpus, spoken_words
from kaldiwrap.scoring.tables import format_markdown_table


def compute_row(exp: Path, data: Path, language: str) -> list[object]:
    test, train = (
        [
            [word.token for word in words]
            for utterance, words in spoken_words(read_corpus([data / name]))[0]
            if utterance.language == language
        ]
        for name in (f"test-{language}.tsv", "train.tsv")
    )
    monolingual, pooled = (lm.read_model(exp / path) for path in (f"union/lm/{language}.npz", "pooled/lm/pooled.npz"))
    training_words, test_words = (
        {word for sentence in train for word in sentence},
        [word for sentence in test for word in sentence],
    )
    unseen_percent = 100 * sum(word not in training_words for word in test_words) / len(test_words)
    values = (unseen_percent, *(lm.perplexity(model, test).per_word for model in (monolingual, pooled)))
    return [language, len(train), len(monolingual.words), *(f"{value:.1f}" for value in values)]


if __name__ == "__main__":
    arguments = build_parser(__doc__, exp=None, data=None).parse_args()
    header = ["Test", "Training sentences", "Vocabulary", "Unseen in training, %", "Own model", "Pooled model"]
    print(
        format_markdown_table(
            header, [compute_row(arguments.exp, arguments.data, language) for language in ("en", "sv")]
        )
    )
