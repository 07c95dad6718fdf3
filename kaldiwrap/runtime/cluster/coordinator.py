"""The cluster coordinator. Workers are submitted once and run every job, so the queue delay occurs only once."""

import itertools
import logging
import math
import os
import queue
import shlex
import shutil
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kaldiwrap.engine import kaldi
from kaldiwrap.engine.cache import get_cache_directory
from kaldiwrap.errors import InputError, ToolError
from kaldiwrap.runtime.child_processes import check_cancelled
from kaldiwrap.runtime.cluster import mailbox
from kaldiwrap.runtime.cluster.launchers import Launcher, Submission, parse_launcher
from kaldiwrap.runtime.cluster.messages import read_message, write_message
from kaldiwrap.runtime.process import current_log

logger = logging.getLogger(__name__)

DEFAULT_WORKERS = 4
HEARTBEAT_TIMEOUT_SECONDS = 60
_MAX_WORKER_DEATHS_PER_JOB = 3
_MAX_FAILED_STARTS = 3
_RETRY_SECONDS = 0.5
# The rest of the environment may contain secrets, and is specific to this machine.
_FORWARDED_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "KALDI_ROOT", "PYTHONPATH", "PYTHONUTF8", "KALDIWRAP_NO_INSTALL")
# These select the BLAS and SIMD kernels, and each kernel rounds differently.
_KERNEL_VARIABLES = (
    "OPENBLAS_CORETYPE",
    "MKL_CBWR",
    "MKL_ENABLE_INSTRUCTIONS",
    "BLIS_ARCH_TYPE",
    "NPY_DISABLE_CPU_FEATURES",
    "NPY_ENABLE_CPU_FEATURES",
    "CT2_FORCE_CPU_ISA",
    "CT2_USE_MKL",
    "ONEDNN_MAX_CPU_ISA",
    "DNNL_MAX_CPU_ISA",
)
_ERRORS: dict[str, Callable[..., Exception]] = {
    "input": InputError,
    "tool": ToolError,
    "system": OSError,
    "fault": RuntimeError,
}


@dataclass
class _Job:
    function_path: Path
    item: object
    log_path: Path | None
    cwd: Path
    result: Future[Path] = field(default_factory=Future)
    is_cancelled: bool = False
    worker_death_count: int = 0
    has_failed: bool = False


class _WorkerDiedError(Exception):
    """The worker has exited, or its heartbeat has timed out."""


class Cluster:
    """Submits `size` workers on the first job, each with a supervisor thread. `job_usages` lists finished jobs."""

    def __init__(self, launcher: Launcher, size: int, directory: Path) -> None:
        self.size, self._launcher, self._directory = size, launcher, directory
        self._pending_jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._closed, self._lock = threading.Event(), threading.Lock()
        self._threads: list[threading.Thread] = []
        self._worker_numbers, self._file_numbers = itertools.count(1), itertools.count(1)
        self._supervisor_errors: list[BaseException] = []
        self.job_usages: list[mailbox.ResourceUsage] = []
        self._keep_logs = self._has_warned = False

    def iter_results(self, function: Callable[[Any], Any], items: Iterable[object]) -> Iterator[Any]:
        """Yield `function(item)` for all `items`, in order. Results stay on disk until they are consumed."""
        jobs = deque[_Job]()
        function_path = self._allocate_path("function")
        try:
            jobs.extend(_Job(function_path, item, current_log.get(), Path.cwd()) for item in items)
            if jobs:
                write_message(function_path, function)
                for job in jobs:
                    self._pending_jobs.put(job)
                self._start_threads()
            while jobs:
                path = self._wait_for_result(jobs[0])
                jobs.popleft()
                yield read_message(path)
                path.unlink()
        finally:
            for job in jobs:
                job.is_cancelled = True
            function_path.unlink(missing_ok=True)

    def close(self) -> None:
        self._closed.set()
        for thread in self._threads:
            thread.join()
        if self.job_usages:
            peak = max(usage.peak_megabytes for usage in self.job_usages)
            logger.info("Workers ran %d jobs, and needed at most %d MB each", len(self.job_usages), peak)
        # Another thread of the calling program may have unrelated temporary files in tmp/.
        for path in [*self._directory.iterdir(), *self._directory.glob("tmp/kaldiwrap-*")]:
            if path.is_file():
                path.unlink(missing_ok=True)
            elif path.name != "tmp" and not (path.name == "log" and self._keep_logs):
                shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError):
            (self._directory / "tmp").rmdir()
            self._directory.rmdir()

    def _allocate_path(self, kind: str) -> Path:
        return self._directory / f"{kind}.{next(self._file_numbers)}"

    def _wait_for_result(self, job: _Job) -> Path:
        while not wait([job.result], 0.1).done:
            check_cancelled()
            if len(self._supervisor_errors) == self.size:
                self._keep_logs = True
                raise self._supervisor_errors[0]
        if self._supervisor_errors and not self._has_warned:
            self._has_warned = True
            logger.warning("continuing with fewer workers: %s", self._supervisor_errors[0])
        return job.result.result()

    def _start_threads(self) -> None:
        with self._lock:
            if self._threads:
                return
            kaldi.get_installation()  # so that no worker has to install it
            (self._directory / "worker.sh").write_bytes(os.fsencode(_build_worker_script(self._directory)))
            (self._directory / "log").mkdir()
            mailbox.Heartbeat(self._directory).write_timestamp()
            logger.info("Submitting %d workers", self.size)
            for target in (self._send_heartbeats, *[self._supervise_worker] * self.size):
                thread = threading.Thread(target=target, daemon=True)
                thread.start()
                self._threads.append(thread)

    def _send_heartbeats(self) -> None:
        started, heartbeat = time.monotonic(), mailbox.Heartbeat(self._directory)
        while not self._closed.wait(mailbox.HEARTBEAT_INTERVAL_SECONDS):
            with suppress(OSError):  # a full disk is reported elsewhere
                heartbeat.write_timestamp()
            if not self.job_usages and started and time.monotonic() - started > HEARTBEAT_TIMEOUT_SECONDS:
                logger.info("No job is done yet: the workers may still be in the queue")
                started = 0

    def _supervise_worker(self) -> None:
        failed_starts = 0
        try:
            while not self._closed.wait(failed_starts * _RETRY_SECONDS):
                try:
                    self._run_worker()
                    failed_starts = 0
                except ToolError:
                    if (failed_starts := failed_starts + 1) == _MAX_FAILED_STARTS:
                        raise
        except Exception as error:
            self._supervisor_errors.append(error)

    def _run_worker(self) -> None:
        """Run one worker until it exits. Raise ToolError if it was rejected, or exited before it was healthy."""
        worker = _WorkerHandle(self._directory, next(self._worker_numbers), self._closed)
        try:
            with suppress(_WorkerDiedError):
                worker.submit_to(self._launcher)
                self._dispatch_jobs(worker)
        finally:
            worker.shut_down()
        if self._closed.is_set():
            return
        if not worker.has_been_healthy:
            raise ToolError(f"the launcher could not start a worker: {worker.read_log_tail()}")
        logger.warning("worker %d died; submitting another", worker.number)

    def _dispatch_jobs(self, worker: _WorkerHandle) -> None:
        worker.wait_for_file(mailbox.HEARTBEAT_FILE)
        while True:
            try:
                job = self._pending_jobs.get(timeout=0.25)
            except queue.Empty:
                worker.poll_files()
                continue
            try:
                if not job.is_cancelled:
                    self._attempt_job(job, worker)
            except _WorkerDiedError:
                job.worker_death_count += worker.is_busy  # A death before the job started does not count.
                if job.worker_death_count < _MAX_WORKER_DEATHS_PER_JOB:
                    self._pending_jobs.put(job)
                elif not self._closed.is_set():
                    self._keep_logs = True
                    message = f"a job's worker died {job.worker_death_count} times; request more memory or time"
                    job.result.set_exception(ToolError(f"{message}. Last output: {worker.read_log_tail()}"))
                raise
            except Exception as error:
                job.result.set_exception(error)

    def _attempt_job(self, job: _Job, worker: _WorkerHandle) -> None:
        result_path = self._allocate_path("result")
        request = job.function_path, job.item, result_path, job.log_path, job.cwd
        failure, warnings, usage = worker.send_request(request)
        if failure and not job.has_failed:  # Retry once: cancelling a worker may kill its Kaldi process first.
            job.has_failed = True
            self._pending_jobs.put(job)
            return
        for warning in warnings:
            logger.warning("%s", warning)
        if failure:
            kind, arguments = failure.popitem()
            raise _ERRORS[kind](*arguments)
        self.job_usages.append(usage)
        job.result.set_result(result_path)


class _WorkerHandle:
    """The coordinator's handle on one worker. It `has_been_healthy` after accepting a job or a long idle period."""

    def __init__(self, root: Path, number: int, closed: threading.Event) -> None:
        self.number, self._closed, self._start_time = number, closed, math.inf
        self.is_busy = self.has_been_healthy = False
        self._directory, self._log_prefix = root / f"worker.{number}", root / "log" / f"worker.{number}"
        self._directory.mkdir()
        self._heartbeat, self._request_count = mailbox.Heartbeat(self._directory), 0
        self._submission: Submission | None = None

    def submit_to(self, launcher: Launcher) -> None:
        self._submission = launcher.submit_worker(self.number, self._directory.parent / "worker.sh", self._log_prefix)

    def send_request(self, request: object) -> Any:
        write_message(self._directory / f"{mailbox.JOB_PREFIX}.{self._request_count}", request)
        response_path = self._directory / f"{mailbox.RESPONSE_PREFIX}.{self._request_count}"
        self._request_count += 1  # Only after a successful write, since the worker expects consecutive indices.
        self.wait_for_file(response_path.name)
        content = read_message(response_path)
        response_path.unlink()
        (self._directory / mailbox.CURRENT_JOB_FILE).unlink()
        return content

    def wait_for_file(self, name: str) -> None:
        since = time.monotonic()
        while name not in self.poll_files():
            mailbox.sleep_with_backoff(since)

    def poll_files(self) -> list[str]:
        assert self._submission
        names, now = mailbox.list_directory(self._directory), time.monotonic()
        if has_started := mailbox.HEARTBEAT_FILE in names:
            self._start_time = min(self._start_time, now)
        self.is_busy = mailbox.CURRENT_JOB_FILE in names
        self.has_been_healthy |= self.is_busy or now - self._start_time > 2 * HEARTBEAT_TIMEOUT_SECONDS
        has_timed_out = has_started and self._heartbeat.get_age_seconds() > HEARTBEAT_TIMEOUT_SECONDS
        if self._closed.is_set() or mailbox.EXIT_FILE in names or has_timed_out or self._submission.has_ended():
            raise _WorkerDiedError
        return names

    def shut_down(self) -> None:
        shutil.rmtree(self._directory, ignore_errors=True)
        if self._submission:
            self._submission.cancel()

    def read_log_tail(self) -> str:
        """Return the end of the job's log or, if that is empty, of the launcher's output."""
        for path in (Path(f"{self._log_prefix}.log"), Path(f"{self._log_prefix}.launcher")):
            lines = path.read_text(errors="replace").splitlines() if path.exists() else []
            if messages := [line.strip() for line in lines if line.strip() and not line.startswith("#")]:
                return f"{' '.join(messages[-3:])[-500:].rstrip('.')}. Log: {path}"
        return f"it printed nothing. Can every node access {self._directory.parent}?"


def _build_worker_script(directory: Path) -> str:
    variables = {name: os.environ[name] for name in (*_FORWARDED_VARIABLES, *_KERNEL_VARIABLES) if name in os.environ}
    variables |= {"KALDIWRAP_CACHE": str(get_cache_directory()), "OPENBLAS_NUM_THREADS": "1"}
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    worker = shlex.join([sys.executable, "-P", "-m", "kaldiwrap.runtime.cluster.worker", f"{directory}/worker."])
    return f'{exports}cd {shlex.quote(str(directory.parent))} && exec {worker}"$1"\n'


@contextmanager
def open_cluster(cmd: str, size: int | None) -> Iterator[Cluster]:
    """Put temporary files under the current directory, which workers share as in Kaldi; /tmp is not shared."""
    launcher, max_jobs = parse_launcher(cmd)
    size = size or DEFAULT_WORKERS
    directory = Path(tempfile.mkdtemp(prefix="kaldiwrap-jobs-", dir=kaldi.validate_path(Path.cwd())))
    cluster, previous_tempdir = Cluster(launcher, min(size, max_jobs or size), directory), tempfile.tempdir
    (directory / "tmp").mkdir()
    tempfile.tempdir = str(directory / "tmp")
    try:
        yield cluster
    finally:
        tempfile.tempdir = previous_tempdir
        cluster.close()
