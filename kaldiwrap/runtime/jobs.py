"""Parallel local jobs. They are threads, since Kaldi's processes and NumPy do the work outside the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context

from kaldiwrap.runtime.child_processes import CancelScope, JobCancelledError, check_cancelled, current_scope

_M_ARENA_MAX = -8
_job_count: ContextVar[int | None] = ContextVar("job_count", default=None)


def get_job_count() -> int:
    """Return the number of parallel jobs on this machine."""
    return _job_count.get() or get_core_count()


def get_core_count() -> int:
    return os.process_cpu_count() or 1


def use_single_malloc_arena() -> None:
    """Disable glibc's per-thread arenas, which are seldom released and double the memory use of training."""
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def use_single_job() -> AbstractContextManager[None]:
    """Run jobs in the calling thread, for work too small to justify starting threads."""
    return use_job_count(1)


@contextmanager
def use_job_count(count: int | None) -> Iterator[None]:
    """Run the block with `count` parallel jobs; None inherits the enclosing count."""
    with _job_count.set(count or _job_count.get()):
        yield


class JobGroup:
    """Concurrent jobs. The first failure, or Ctrl-C, cancels all of them and is raised."""

    def __init__(self) -> None:
        self._scope = current_scope.get() or CancelScope()
        self._pool = ThreadPoolExecutor(get_job_count())
        self._failures: list[BaseException] = []

    def __enter__(self) -> JobGroup:
        return self

    def submit_job[**Arguments, Result](
        self, function: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Result]:
        def run_job() -> Result:
            current_scope.set(self._scope)
            try:
                check_cancelled()
                return function(*args, **kwargs)
            except BaseException as error:
                if not isinstance(error, JobCancelledError):
                    self._failures.append(error)
                self._scope.cancel()
                raise

        if get_job_count() > 1:
            return self._pool.submit(copy_context().run, run_job)
        future: Future[Result] = Future()
        future.set_result(copy_context().run(run_job))
        return future

    def iter_results[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `function(item)` in order, with bounded prefetching. `items` may be another result iterator."""
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(self.submit_job(function, item))
            while pending and (pending[0].done() or len(pending) > 2 * get_job_count()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is None or isinstance(error, GeneratorExit):
                self._pool.shutdown(cancel_futures=error is not None)
        except BaseException as interrupt:
            error = interrupt
            raise
        finally:
            if error is not None and not isinstance(error, GeneratorExit):
                self._scope.cancel()
                self._pool.shutdown(cancel_futures=True)
        if self._failures and (error is None or isinstance(error, JobCancelledError)):
            raise self._failures[0] from self._failures[0].__cause__


def parallel_imap[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    with JobGroup() as jobs:
        yield from jobs.iter_results(function, items)


def parallel_map[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with JobGroup() as jobs:
        return [future.result() for future in [jobs.submit_job(function, item) for item in items]]


def split_evenly[Item](items: Sequence[Item], weight: Callable[[Item], float], max_parts: int) -> list[list[Item]]:
    """Split `items` into at most `max_parts` non-empty contiguous parts of about equal total `weight`."""
    weights = [weight(item) for item in items]
    total, cumulative_weight = sum(weights) or 1, 0.0
    parts: dict[int, list[Item]] = {}
    for item, item_weight in zip(items, weights, strict=True):
        part_index = min(int((cumulative_weight + item_weight / 2) / total * max_parts), max_parts - 1)
        parts.setdefault(part_index, []).append(item)
        cumulative_weight += item_weight
    return list(parts.values())
