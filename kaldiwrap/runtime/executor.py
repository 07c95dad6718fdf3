"""Job execution in local threads, or on cluster workers if the user has configured a launcher.

A job is a `partial` of a module-level function, applied to one item. Threads share both; a worker receives them
through `cluster.messages`. A job may run twice, even concurrently, so it must not modify any object or existing
file: it writes to `make_temporary_path`, and its caller renames the result.
"""

import functools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING

from kaldiwrap.runtime.blas import use_single_blas_thread
from kaldiwrap.runtime.jobs import get_core_count, get_job_count, parallel_imap, split_evenly, use_job_count

if TYPE_CHECKING:
    from kaldiwrap.runtime.cluster.coordinator import Cluster

_MAX_PARTIAL_SUMS = 32  # Each is as large as a model, and a single process adds them.
current_cluster: ContextVar[Cluster | None] = ContextVar("cluster", default=None)


@contextmanager
def using_jobs(count: int | None, cmd: str | None = None) -> Iterator[None]:
    """Run the block on `count` cores (by default the enclosing count, or all), with one BLAS thread per job.

    With `cmd`, a launcher as in Kaldi's cmd.sh, distributable jobs run on `count` cluster workers.
    """
    with use_single_blas_thread(), ExitStack() as stack:
        if cmd and cmd.strip():
            from kaldiwrap.runtime.cluster.coordinator import open_cluster

            cluster = stack.enter_context(open_cluster(cmd, count))
            stack.enter_context(current_cluster.set(cluster))
            count = min(cluster.size, get_core_count())
        with use_job_count(count):
            yield


def get_worker_count() -> int:
    cluster = current_cluster.get()
    return cluster.size if cluster else get_job_count()


def distributed_map[Item, Result](job: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield `job(item)` for all `items`, in order."""
    cluster = current_cluster.get()
    return cluster.iter_results(job, items) if cluster else parallel_imap(job, items)


def distributed_sum[Item, Result](job: Callable[[Item], Result], items: Sequence[Item]) -> Result:
    """Sum `job(item)` in an order that depends only on `items`, so that rounding is reproducible."""
    partial_sums = distributed_map(functools.partial(_sum_results, job), group_for_summation(items))
    return functools.reduce(operator.add, partial_sums)


def group_for_summation[Item](items: Sequence[Item]) -> list[list[Item]]:
    return split_evenly(items, lambda _: 1, _MAX_PARTIAL_SUMS)


def _sum_results[Item, Result](job: Callable[[Item], Result], items: Sequence[Item]) -> Result:
    return functools.reduce(operator.add, map(job, items))


def make_temporary_path(target: Path) -> Path:
    """Return a sibling path of `target` that is unique to this attempt at a job."""
    return target.with_name(f"tmp-{os.urandom(6).hex()}-{target.name}")


def remove_temporary_files(directory: Path) -> None:
    """Remove the `make_temporary_path` files that failed attempts left in `directory`."""
    for path in directory.glob(f"tmp-{'[0-9a-f]' * 12}-*"):
        path.unlink()
