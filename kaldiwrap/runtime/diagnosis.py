"""One-line diagnosis of a failed pipeline: Kaldi's error message, the likely cause and the log path."""

import re
import shutil
import signal
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class ProcessResult(NamedTuple):
    program: str
    returncode: int
    stderr: str


_ERROR_LINE = re.compile(r"^(?:ERROR|FATAL|ASSERTION_FAILED)(?: \(\S+\)|:) *(.+)", re.MULTILINE)
_LIKELY_CAUSES = {
    r"bad_alloc|SIGKILL": "it ran out of memory or was killed; try fewer jobs with -j",
    r"No space left|[Ww]rite fail|Failed to write|Error (closing|writing)|SIGXFSZ": "the disk is full",
    r"shared libraries|SIGILL|[Ii]nvalid option": "this Kaldi is broken or old; see `kaldiwrap doctor`",
    r"[Dd]im\w* mismatch|[Mm]ismatch": "the model, graph and features are incompatible",
    r"Error opening|Failed to open|Could not open": "a file is missing or cannot be opened",
    r"Expected token|Failed to read|Read(Token|BasicType)|[Rr]eading FST|Read failed": "a file is damaged",
}
_MIN_FREE_BYTES = 1 << 20


def describe_failure(failures: Sequence[ProcessResult], log_path: Path | None) -> str:
    # One failure cascades: upstream processes get SIGPIPE, and downstream ones a short read.
    failure = next((result for result in failures if result.returncode != -signal.SIGPIPE), failures[0])
    signal_names = {-member: member.name for member in signal.Signals}
    status = signal_names.get(failure.returncode, f"exit status {failure.returncode}")
    error_lines = _ERROR_LINE.findall(failure.stderr)[:1]
    if not error_lines and failure.returncode >= 0:
        error_lines = failure.stderr.strip().splitlines()[-1:]
    summary = ": ".join([f"{failure.program} failed ({status})", *error_lines]).rstrip(". ")
    causes = [f"Likely cause: {cause}" for pattern, cause in _LIKELY_CAUSES.items() if re.search(pattern, summary)]
    # On a full disk a program cannot write its error message, and downstream programs see only corrupt input.
    full_directories = find_full_directories(log_path and log_path.parent)
    causes[:0] = [f"Likely cause: the disk is full, at {directory}" for directory in full_directories]
    return ". ".join([summary, *causes[:1], *([f"Log: {log_path}"] if log_path else [])])


def find_full_directories(output_directory: Path | None = None) -> list[Path]:
    """Return those of `output_directory` and the temporary directory that have no free space."""
    with suppress(OSError):
        directories = filter(None, [output_directory, Path(tempfile.gettempdir())])
        return [directory for directory in directories if shutil.disk_usage(directory).free < _MIN_FREE_BYTES]
    return []
