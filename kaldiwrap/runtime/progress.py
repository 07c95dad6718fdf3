"""Log messages and progress bars on standard error. Library users get only `logging` records."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

_bars: Progress | None = None
_bars_enabled = False
_lock = threading.Lock()


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        # Look up sys.stderr on each call: rich replaces it while progress bars are displayed.
        try:
            print(prefix + record.getMessage(), file=sys.stderr)
        except OSError:  # A closed stderr must not abort the run.
            redirect_to_devnull(sys.stderr)


def redirect_to_devnull(stream: IO[str]) -> None:
    """Discard an unwritable `stream`, which Python would otherwise flush at exit with an error message."""
    descriptor = os.open(os.devnull, os.O_WRONLY)
    os.dup2(descriptor, stream.fileno())
    os.close(descriptor)


def configure_logging(quiet: bool = False) -> None:
    global _bars_enabled
    _bars_enabled = not quiet and sys.stderr.isatty()
    logger = logging.getLogger("kaldiwrap")
    logger.handlers = [_StderrHandler()]
    logger.setLevel(logging.WARNING if quiet else logging.INFO)


def disable_progress_bars() -> None:
    global _bars_enabled
    _bars_enabled = False


@contextmanager
def show_progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Show a progress bar during the block, and yield a thread-safe function that advances it."""
    global _bars
    if not _bars_enabled:
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with _lock:
        if _bars is None:
            _bars = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            _bars.start()
        bars = _bars
        task = bars.add_task(description, total=total)
    try:
        yield lambda amount: bars.advance(task, amount)
    finally:
        with _lock:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()
                _bars = None
