"""Child processes that are killed when a sibling job fails or this process exits."""

import atexit
import os
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any


class JobCancelledError(Exception):
    """Raised in a job after another job in the same cancel scope has failed."""


class CancelScope:
    """The child processes of one group of parallel jobs."""

    def __init__(self) -> None:
        self.cancelled = False
        self.children: set[subprocess.Popen[bytes]] = set()

    def cancel(self) -> None:
        self.cancelled = True
        for child in self.children.copy():
            child.kill()


current_scope: ContextVar[CancelScope | None] = ContextVar("scope", default=None)
_watchdogs: dict[int, subprocess.Popen[bytes]] = {}
_lock = threading.Lock()


def check_cancelled() -> None:
    if (scope := current_scope.get()) and scope.cancelled:
        raise JobCancelledError


@contextmanager
def spawn_process(arguments: Sequence[str], **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Yield a running child process, and kill it if it is still running when the block ends."""
    scope = current_scope.get() or CancelScope()
    child = subprocess.Popen(arguments, process_group=_get_process_group(), **options)
    scope.children.add(child)
    try:
        check_cancelled()
        yield child
    finally:
        child.kill()
        child.wait()
        scope.children.discard(child)
        if child.stdout:
            child.stdout.close()


@contextmanager
def use_private_temporary_directory() -> Iterator[None]:
    """Redirect the block's temporary files to one directory, which a watchdog removes even after SIGKILL."""
    with ExitStack() as stack:
        with suppress(OSError):  # Commands that need temporary files report the error later.
            directory = tempfile.mkdtemp(prefix="kaldiwrap-")
            # Retry once, since Kaldi's programs may still be writing.
            script = 'read _; rm -rf -- "$0" || { sleep 1; rm -rf -- "$0"; }'
            stack.enter_context(_start_watchdog(script, directory))
            stack.callback(setattr, tempfile, "tempdir", tempfile.tempdir)
            tempfile.tempdir = directory
        yield


def _start_watchdog(script: str, *arguments: str) -> subprocess.Popen[bytes]:
    """Start `script` in a separate process group, so that signals to this process's group do not reach it."""
    return subprocess.Popen(
        ["/bin/sh", "-c", script, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.pathsep.join([os.defpath, *os.get_exec_path()])},
        process_group=0,
    )


def _get_process_group() -> int:
    """Return a process group that its watchdog kills when this process's pipe closes, even on SIGKILL."""
    with _lock:
        watchdog = _watchdogs.get(os.getpid())
        if watchdog is None or watchdog.poll() is not None:
            watchdog = _watchdogs[os.getpid()] = _start_watchdog("read _; kill -9 0")
        return watchdog.pid


@atexit.register
def _stop_watchdog() -> None:
    if watchdog := _watchdogs.pop(os.getpid(), None):
        with suppress(subprocess.TimeoutExpired):  # a forked process may still hold the pipe
            watchdog.communicate(timeout=1)
