import numpy as np
import pytest

from kaldiwrap.lm import write_arpa


@pytest.fixture(scope="session")
def zipf_sentences():
    """Sentences with a Zipfian vocabulary and some word order."""
    rng = np.random.default_rng(0)
    sentences = []
    for _ in range(1500):
        steps = rng.zipf(1.7, rng.integers(1, 9))
        sentences.append([f"w{word_id % 150}" for word_id in np.cumsum(steps)])
    return sentences


@pytest.fixture(scope="session")
def oracle(tmp_path_factory):
    """Build a reference P(word | history) for a model, from its ARPA text by the back-off recursion."""
    path = tmp_path_factory.mktemp("oracle") / "model.arpa"

    def build_lookup(model):
        write_arpa(model, path)
        table = {}
        for line in path.read_text(encoding="utf-8").splitlines():
            if "\t" in line:
                value, ngram, *backoff = line.split("\t")
                table[tuple(ngram.split())] = 10 ** float(value), 10 ** float(backoff[0] if backoff else 0)

        def get_probability(word, *history):
            if (*history, word) in table:
                return table[*history, word][0]
            return table.get(history, (0, 1))[1] * get_probability(word, *history[1:]) if history else 0

        get_probability.ngrams = list(table)
        return get_probability

    return build_lookup


@pytest.fixture(scope="session")
def assert_normalised(oracle):
    def assert_model(model):
        probability = oracle(model)
        for history in [(), *probability.ngrams]:
            if len(history) < model.order and "</s>" not in history:
                values = [probability(word, *history) for word in [*model.words, "</s>"]]
                assert sum(values) == pytest.approx(1, abs=2e-5), history
                assert min(values) > 1e-30, history

    return assert_model


@pytest.fixture(scope="session")
def assert_determinisable():
    def assert_graph(graph):
        assert len(set(zip(graph.source, graph.word, strict=True))) == len(graph.word)
        assert np.isfinite(graph.cost).all()
        assert graph.word.max() < len(graph.words)
        source, target = graph.source[graph.word < 0], graph.target[graph.word < 0]
        while len(source):
            has_successor = np.isin(target, source)
            assert not has_successor.all(), "a cycle consumes no word"
            source, target = source[has_successor], target[has_successor]

    return assert_graph
