"""The shared directory through which a coordinator and its workers exchange jobs and heartbeats."""

import math
import os
import resource
import sys
import time
from pathlib import Path
from typing import NamedTuple

HEARTBEAT_INTERVAL_SECONDS = 1.0
HEARTBEAT_FILE = "alive"
EXIT_FILE = "gone"
JOB_PREFIX = "job"
CURRENT_JOB_FILE = "taken"
RESPONSE_PREFIX = "answer"


class ResourceUsage(NamedTuple):
    cpu_seconds: float
    peak_megabytes: int

    @classmethod
    def measure_process(cls) -> ResourceUsage:
        """Include terminated children. Peak memory is this process's plus the largest child's, an upper bound."""
        usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
        peak = sum(usage.ru_maxrss for usage in usages) >> (20 if sys.platform == "darwin" else 10)
        return cls(sum(usage.ru_utime + usage.ru_stime for usage in usages), peak)


def list_directory(directory: Path) -> list[str]:
    """List `directory`. On NFS, a listing shows another machine's new files immediately, unlike `stat`."""
    return os.listdir(directory)  # noqa: PTH208


def sleep_with_backoff(waiting_since: float) -> None:
    """Sleep in proportion to the time since `waiting_since`, trading latency against file server load."""
    time.sleep(min(0.002 + (time.monotonic() - waiting_since) / 20, 0.25))


class Heartbeat:
    """A file that changes while its writer is alive. Only the reader's clock is used."""

    def __init__(self, directory: Path) -> None:
        self._path = directory / HEARTBEAT_FILE
        self._last_change_time, self._last_read_time = time.monotonic(), -math.inf
        self._last_content: bytes | None = None  # The first read may find the file empty, after hours in the queue.

    def write_timestamp(self) -> None:
        self._path.write_text(str(time.monotonic_ns()))

    def get_age_seconds(self) -> float:
        """Return the seconds since the file was last seen to change."""
        if (now := time.monotonic()) - self._last_read_time > HEARTBEAT_INTERVAL_SECONDS:
            self._last_read_time, content = now, self._path.read_bytes()
            if content != self._last_content:
                self._last_content, self._last_change_time = content, now
        return now - self._last_change_time
