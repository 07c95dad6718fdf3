"""One BLAS thread per job: the matrices are small, and rounding must not depend on the core count."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_limit_lock = threading.Lock()


@contextmanager
def use_single_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide; only the thread that set it removes it."""
    import numpy  # noqa: F401  # threadpoolctl limits only the libraries that are already loaded
    from threadpoolctl import threadpool_limits

    if not _limit_lock.acquire(blocking=False):
        yield
        return
    try:
        with threadpool_limits(1):
            yield
    finally:
        _limit_lock.release()
