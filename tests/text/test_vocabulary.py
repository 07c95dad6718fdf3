from kaldiwrap.text.vocabulary import build_vocabulary, count_words, coverage

COUNTS = count_words(["the the the teh teh <unk> <unk>\n", "dog cat the\n"])


def test_task_words_come_first_then_frequent_listed_words():
    assert build_vocabulary(COUNTS, 3, ["hotel"], {"the", "cat", "dog"}) == ["hotel", "the", "cat"]
    assert build_vocabulary(COUNTS, 99) == ["the", "teh", "cat", "dog"]


def test_task_words_may_exceed_the_size():
    assert build_vocabulary(COUNTS, 1, ["b", "a", "b"]) == ["b", "a"]


def test_coverage_counts_tokens():
    assert coverage(["the", "hotel", "cat"], COUNTS, [1, 2, 3, 9]) == {1: 0.4, 2: 0.4, 3: 0.5, 9: 0.5}


def test_a_word_list_need_not_have_elided_forms():
    counts = {"l'école": 3, "l'ékole": 2, "party's": 1}
    assert build_vocabulary(counts, 9, word_list={"école", "party", "l"}) == ["l'école", "party's"]
