"""A cluster worker: runs the jobs in its directory until the directory is removed or the coordinator times out."""

import errno
import logging
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NoReturn

from kaldiwrap.errors import InputError, KaldiwrapError
from kaldiwrap.runtime.blas import use_single_blas_thread
from kaldiwrap.runtime.child_processes import use_private_temporary_directory
from kaldiwrap.runtime.cluster import mailbox
from kaldiwrap.runtime.cluster.mailbox import ResourceUsage
from kaldiwrap.runtime.cluster.messages import read_message, write_message
from kaldiwrap.runtime.jobs import use_single_job, use_single_malloc_arena
from kaldiwrap.runtime.process import current_log

_COORDINATOR_TIMEOUT_SECONDS = 600


class _Worker:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._function_path: Path | None = None
        self._function: Callable[[Any], object] | None = None
        self._warnings = BufferingHandler(sys.maxsize)
        logging.getLogger("kaldiwrap").addHandler(self._warnings)

    def serve_jobs(self) -> NoReturn:
        signal.signal(signal.SIGTERM, lambda *_: self._exit_process())
        if mailbox.HEARTBEAT_FILE in mailbox.list_directory(self._directory):  # requeued, so out of sync
            self._exit_process()
        mailbox.Heartbeat(self._directory).write_timestamp()
        threading.Thread(target=self._exchange_heartbeats, daemon=True).start()
        job_index, idle_since = 0, time.monotonic()
        while True:
            if f"{mailbox.JOB_PREFIX}.{job_index}" in mailbox.list_directory(self._directory):
                self._handle_job(job_index)
                job_index, idle_since = job_index + 1, time.monotonic()
            else:
                mailbox.sleep_with_backoff(idle_since)

    def _handle_job(self, job_index: int) -> None:
        failure: object = None
        before = ResourceUsage.measure_process()
        job_path = self._directory / f"{mailbox.JOB_PREFIX}.{job_index}"
        job_path = job_path.rename(self._directory / mailbox.CURRENT_JOB_FILE)
        try:
            self._run_job(*read_message(job_path))
        except InputError as error:
            failure = {"input": [error.message, error.path, error.line]}
        except KaldiwrapError as error:
            failure = {"tool": [str(error)]}
        except OSError as error:
            failure = {"system": [error.errno, error.strerror or str(error), error.filename]}
        except MemoryError:
            failure = {"system": [errno.ENOMEM, "a worker ran out of memory; request more in the launcher's options"]}
        except Exception:
            failure = {"fault": [f"a worker failed:\n{traceback.format_exc()}"]}
        warnings = [record.getMessage() for record in self._warnings.buffer]
        self._warnings.flush()
        after = ResourceUsage.measure_process()
        usage = after._replace(cpu_seconds=after.cpu_seconds - before.cpu_seconds)
        write_message(self._directory / f"{mailbox.RESPONSE_PREFIX}.{job_index}", (failure, warnings, usage))

    def _run_job(self, function_path: Path, item: object, result_path: Path, log_path: Path | None, cwd: Path) -> None:
        os.chdir(cwd)
        current_log.set(log_path)
        if function_path != self._function_path:
            self._function_path = self._function = None  # so that two models are never in memory
            self._function, self._function_path = read_message(function_path), function_path
        assert self._function
        value = self._function(item)
        write_message(result_path, list(value) if isinstance(value, Iterator) else value)

    def _exchange_heartbeats(self) -> None:
        heartbeat, coordinator_heartbeat = mailbox.Heartbeat(self._directory), mailbox.Heartbeat(self._directory.parent)
        with suppress(OSError):
            while coordinator_heartbeat.get_age_seconds() < _COORDINATOR_TIMEOUT_SECONDS:
                time.sleep(mailbox.HEARTBEAT_INTERVAL_SECONDS)
                heartbeat.write_timestamp()
        self._exit_process()

    def _exit_process(self) -> NoReturn:
        """Create the exit file and exit; a launcher can take minutes to notice that its job has ended."""
        with suppress(OSError):
            (self._directory / mailbox.EXIT_FILE).touch()
        os._exit(0)


if __name__ == "__main__":
    use_single_malloc_arena()
    # The coordinator stops a worker by removing its directory.
    with use_private_temporary_directory(), use_single_blas_thread(), use_single_job(), suppress(FileNotFoundError):
        _Worker(Path(sys.argv[1])).serve_jobs()
