from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.runtime.executor import using_jobs
from kaldiwrap.runtime.jobs import get_job_count, parallel_imap, parallel_map, split_evenly


@given(st.lists(st.integers(0, 100)), st.integers(1, 9))
def test_an_even_split_keeps_every_item_in_order(weights, max_parts):
    split = split_evenly(weights, float, max_parts)
    assert [item for part in split for item in part] == weights
    assert len(split) <= max_parts
    assert all(part and sum(part) <= sum(weights) / max_parts + max(weights) for part in split)


def test_results_keep_their_order_and_jobs_inherit_the_count():
    with using_jobs(3):
        assert parallel_map(lambda number: (number, get_job_count()), range(20)) == [(n, 3) for n in range(20)]


def test_parallel_imap_prefetch_is_bounded():
    consumed = []
    with using_jobs(2):
        results = parallel_imap(str, (consumed.append(number) or number for number in range(1000)))
        assert next(results) == "0"
        results.close()
    assert len(consumed) <= 5
