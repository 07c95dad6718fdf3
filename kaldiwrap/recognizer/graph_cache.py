"""An LRU cache of decoding graphs on disk, so that a phrase list that changes with each call cannot fill it."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from kaldiwrap.engine.cache import ensure_cached_directory

MAX_CACHED_GRAPHS = 200
MAX_CACHE_BYTES = 1 << 30
_MIN_EVICTION_AGE_SECONDS = 3600  # A decoder reads its graph when it starts, which may be well after the lookup.


def get_cached_graph(name: str, build: Callable[[Path], None]) -> Path:
    """Return the cached directory `name`. On a miss, call `build` and evict siblings beyond the cache limits."""

    def build_and_evict(directory: Path) -> None:
        build(directory)
        _evict_graphs(directory.parent)

    directory = ensure_cached_directory(name, build_and_evict)
    mark_graph_used(directory)
    return directory


def mark_graph_used(graph_directory: Path) -> None:
    with suppress(OSError):  # Nothing is evicted from a read-only cache either.
        os.utime(graph_directory)


def _evict_graphs(cache_directory: Path) -> None:
    last_used = {}
    for directory in cache_directory.iterdir():
        with suppress(FileNotFoundError):  # Another process may be evicting too.
            if directory.is_dir():
                last_used[directory] = directory.stat().st_mtime
    total_bytes = 0
    for rank, directory in enumerate(sorted(last_used, key=last_used.__getitem__, reverse=True)):
        with suppress(FileNotFoundError):
            if rank < MAX_CACHED_GRAPHS:
                total_bytes += sum(file.stat().st_size for file in directory.iterdir())
            is_over_limit = rank >= MAX_CACHED_GRAPHS or total_bytes > MAX_CACHE_BYTES
            if is_over_limit and last_used[directory] < time.time() - _MIN_EVICTION_AGE_SECONDS:
                # Rename first, so that no reader finds a partly deleted graph.
                shutil.rmtree(directory.rename(f"{directory}.old"), ignore_errors=True)
                Path(f"{directory}.lock").unlink()
