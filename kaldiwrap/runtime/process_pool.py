"""Pools of persistent pipelines, so that a decoding graph is loaded once for many requests."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from itertools import chain
from pathlib import Path
from typing import IO

from kaldiwrap.errors import InputError, ToolError
from kaldiwrap.formats.archive import ArchiveEntry, read_archive, read_entry
from kaldiwrap.runtime.child_processes import JobCancelledError
from kaldiwrap.runtime.process import ByteChunks, KaldiCommand, open_pipeline

# Kaldi's stderr accumulates in a temporary file for the lifetime of a pipeline.
_MAX_REQUESTS_PER_PROCESS = 20_000


class ProcessPool:
    """One instance of a pipeline per concurrent caller. A failed instance is replaced."""

    def __init__(self, *commands: KaldiCommand) -> None:
        self._commands = commands
        self._file_stamps = _get_file_stamps(commands)
        self._idle: list[_PooledProcess] = []
        self._lock = threading.Lock()

    def send_request[Response](self, request: ByteChunks, read_response: Callable[[IO[bytes]], Response]) -> Response:
        """Send `request`. `read_response` must consume the entire response, and raise EOFError if the output ends."""
        with self._lock:
            process = self._idle.pop() if self._idle else None
        chunks, is_reused = list(request), process is not None
        try:
            process = process or self._start_process()
            response = process.send_request(chunks, read_response)
        except ToolError:
            if not is_reused:
                raise
            process = self._start_process()  # The reused process may have died while idle.
            response = process.send_request(chunks, read_response)
        if process.request_count >= _MAX_REQUESTS_PER_PROCESS:
            process.close()
        else:
            with self._lock:
                self._idle.append(process)
        return response

    def _start_process(self) -> _PooledProcess:
        # A process that loaded a newer graph would return word IDs from a different symbol table.
        for name, _ in self._file_stamps.items() - _get_file_stamps(self._commands).items():
            raise InputError("has been replaced or removed while in use; open the model again", name)
        return _PooledProcess(self._commands)

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for process in idle:
            process.close()

    # A process that was busy during `close` returns to the pool afterwards, and must still be terminated.
    __del__ = close


def _get_file_stamps(commands: Iterable[KaldiCommand]) -> dict[str, tuple[int, int]]:
    """Return the size and modification time of each file in the arguments of `commands`."""
    paths = (Path(argument) for command in commands for argument in command.arguments if argument.startswith("/"))
    return {str(path): (path.stat().st_size, path.stat().st_mtime_ns) for path in paths if path.is_file()}


class ProcessCache:
    """A `ProcessPool` per command, which `process_requests` uses within `reuse_processes`."""

    def __init__(self) -> None:
        self._pools: dict[KaldiCommand, ProcessPool] = {}

    @contextmanager
    def reuse_processes(self) -> Iterator[None]:
        with _current_cache.set(self):
            yield

    def get_pool(self, command: KaldiCommand) -> ProcessPool:
        return self._pools.setdefault(command, ProcessPool(command))

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.close()


_current_cache: ContextVar[ProcessCache | None] = ContextVar("process_cache", default=None)


def process_requests(command: KaldiCommand, requests: Iterable[bytes]) -> Iterator[ArchiveEntry]:
    """Yield the one archive entry that `command` outputs for each of `requests`."""
    if cache := _current_cache.get():
        yield from (cache.get_pool(command).send_request([request], read_entry) for request in requests)
    else:
        with open_pipeline(command, stdin=requests) as output:
            yield from read_archive(output)


class _PooledProcess:
    def __init__(self, commands: tuple[KaldiCommand, ...]) -> None:
        self.request_count = 0
        self._requests: queue.SimpleQueue[ByteChunks | None] = queue.SimpleQueue()
        self._stack = ExitStack()
        stdin = chain.from_iterable(iter(self._requests.get, None))
        try:
            self._output = self._stack.enter_context(open_pipeline(*commands, stdin=stdin))
        finally:
            self._stack.callback(self._requests.put, None)

    def send_request[Response](self, request: ByteChunks, read_response: Callable[[IO[bytes]], Response]) -> Response:
        self.request_count += 1
        self._requests.put(request)
        with self._stack:  # On failure, unwinding the pipeline raises the diagnosis.
            response = read_response(self._output)
            self._stack = self._stack.pop_all()
        return response

    def close(self) -> None:
        with suppress(ToolError, JobCancelledError):  # No request is pending, so no result is affected.
            self._stack.close()
