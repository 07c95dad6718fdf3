import itertools

from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.decoding.lattice import WordHypothesis
from kaldiwrap.recognizer.alignment.anchors import CutPoint, build_bigram_graph, find_anchors, find_cut_points

sequences = st.lists(st.integers(0, 3), max_size=80)


def make_hypotheses(words, start=0):
    """Make words of 0.5 s each, with 0.2 s of silence between them."""
    return [WordHypothesis(word, start + 70 * index, start + 70 * index + 50, 1) for index, word in enumerate(words)]


@given(sequences, sequences)
def test_anchors_and_cut_points_are_monotonic(hypothesis_words, reference):
    hypotheses, end = make_hypotheses(hypothesis_words), CutPoint(70 * len(hypothesis_words) + 1, len(reference))
    anchors = find_anchors(hypotheses, reference, end.frame)
    assert all(hypothesis_words[row] == reference[column] for row, column in anchors)
    assert all(a < c and b < d for (a, b), (c, d) in itertools.pairwise(anchors))
    cuts = find_cut_points(hypotheses, anchors, end, lambda word: word % 2 == 0)
    assert (cuts[0], cuts[-1]) == (CutPoint(0, 0), end)
    assert all(a < c and b <= d for (a, b), (c, d) in itertools.pairwise(cuts))
    assert all(cut.word_index % 2 == 0 for cut in cuts[:-1])


def test_an_out_of_order_phrase_is_not_an_anchor():
    reference = list(range(30))
    hypothesis_words = [24, 25, 26, *range(10), 99, *range(11, 30)]
    assert find_anchors(make_hypotheses(hypothesis_words), reference, 3000) == [
        (3 + index, index) for index in range(30) if index != 10
    ]


def test_a_repeated_sentence_is_anchored_throughout():
    words = [1, 2, 3, 4, 5] * 300
    assert find_anchors(make_hypotheses(words), words, 70 * len(words)) == [
        (index, index) for index in range(len(words))
    ]


def test_a_wide_gap_is_cut_off_on_both_sides():
    hypotheses = make_hypotheses(range(5)) + make_hypotheses(range(5, 10), 60_000)
    cuts = find_cut_points(hypotheses, [(index, index) for index in range(10)], CutPoint(60_400, 10), lambda word: True)
    assert cuts == [CutPoint(0, 0), CutPoint(360, 5), CutPoint(59_970, 5), CutPoint(60_400, 10)]


def test_the_graph_prefers_the_transcript_and_allows_anything():
    graph = build_bigram_graph([0, 1, 2, 3], 4)
    exact, shuffled, filled = (graph.sentence_cost(sentence) for sentence in ("0123", "2031", "01423"))
    assert exact < filled < shuffled < float("inf")
