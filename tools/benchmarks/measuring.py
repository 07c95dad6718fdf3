"""Measurement of the time and peak memory of a command, for every benchmark."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

KALDIWRAP = [sys.executable, "-m", "kaldiwrap"]
# A child inherits its parent's peak memory, so a small intermediate process does the measuring.
_TIMER_SCRIPT = """
import os, signal, sys, time
started = time.monotonic()
child = os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ, setsigdef=[signal.SIGPIPE])
_, status, usage = os.wait4(child, 0)
with open(sys.argv[1], "w") as file:
    print(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""
_SECONDS_BETWEEN_SAMPLES = 0.2


class Cost(NamedTuple):
    """Wall and CPU seconds, and peak memory: of all processes in total, and of the largest."""

    wall: float
    cpu: float
    total_megabytes: float
    largest_megabytes: float

    def __str__(self):
        return f"{self.wall:.2f} s, {self.cpu:.2f} CPU s, {self.total_megabytes:.0f} MB"

    @classmethod
    def sum_sequential(cls, costs):
        walls, cpus, total_megabytes, largest_megabytes = zip(*costs, strict=True)
        return cls(sum(walls), sum(cpus), max(total_megabytes), max(largest_megabytes))


def measure(command, directory=None, environment=None, output=os.devnull, statuses=(0,)):
    """Run `command` with stdout in `output`. An exit status outside `statuses` aborts, showing the end of stderr."""
    command, total_megabytes = list(map(str, command)), 0
    with (
        tempfile.NamedTemporaryFile("r") as usage_file,
        tempfile.TemporaryFile("w+", errors="replace") as stderr_file,
        Path(output).open("w") as stdout_file,
    ):
        wrapped_command = [sys.executable, "-I", "-S", "-c", _TIMER_SCRIPT, usage_file.name, *command]
        with subprocess.Popen(
            wrapped_command, cwd=directory, env=environment, stdout=stdout_file, stderr=stderr_file
        ) as process:
            while not _wait_for_exit(process):
                total_megabytes = max(total_megabytes, _get_descendant_megabytes(process.pid))
        if process.returncode not in statuses or not (line := usage_file.read()):
            stderr_file.seek(0)
            sys.exit(f"{' '.join(command)}\nfailed in {directory or Path.cwd()}:\n{stderr_file.read()[-2000:]}")
        wall, cpu, kilobytes = map(float, line.split())
    largest_megabytes = kilobytes * 1024 / 1e6
    return Cost(wall, cpu, max(total_megabytes, largest_megabytes), largest_megabytes)


def measure_median(*arguments, **options):
    """Return the median of three runs, after one warm-up run that fills the page cache."""
    runs = [measure(*arguments, **options) for _ in range(4)]
    return Cost(*map(median, zip(*runs[1:], strict=True)))


def _wait_for_exit(process):
    try:
        process.wait(_SECONDS_BETWEEN_SAMPLES)
    except subprocess.TimeoutExpired:
        return False
    return True


def _get_descendant_megabytes(pid):
    try:
        return sum(child.memory_info().rss for child in psutil.Process(pid).children(recursive=True)) / 1e6
    except psutil.Error:  # A process exited during the measurement.
        return 0
