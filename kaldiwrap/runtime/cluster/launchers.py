"""Worker submission through a Kaldi launcher (such as queue.pl), or to Slurm through submitit."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from kaldiwrap.errors import InputError, ToolError

_SQUEUE_INTERVAL_SECONDS = 10
# Kaldi's launchers cancel their job on SIGTERM. This sends it when the stdin pipe closes, even after SIGKILL.
_WATCHDOG_SCRIPT = 'exec 3<&0; (read _ <&3; kill -TERM 0) & exec "$@" </dev/null 3<&-'


class Submission(NamedTuple):
    has_ended: Callable[[], bool]
    cancel: Callable[[], object]


class Launcher(Protocol):
    def submit_worker(self, number: int, script: Path, log_prefix: Path) -> Submission:
        """Submit `sh script number`. Its output and the launcher's go to files that start with `log_prefix`."""


def parse_launcher(cmd: str) -> tuple[Launcher, int | None]:
    """Return the launcher that `cmd` specifies, and its limit on concurrent jobs."""
    try:
        name, *options = shlex.split(cmd)
    except ValueError as error:
        raise InputError(f"cannot read the launcher {cmd}: {str(error).lower()}") from error
    limits = re.findall(r"(?:^| )(?:--max-jobs-run|-tc)[ =]([1-9]\d*)(?= |$)", " ".join(options))
    launcher = _SlurmLauncher(options) if name == "slurm" else _KaldiLauncher(name, options)
    return launcher, min(map(int, limits), default=None)


class _KaldiLauncher:
    def __init__(self, name: str, options: Sequence[str]) -> None:
        if not (executable := shutil.which(os.path.expanduser(name))):  # noqa: PTH111  (a Path drops "./")
            advice = f"source path.sh, or give its path, as in utils/{Path(name).name}"
            raise InputError(f"the launcher {name} is not a program on PATH; {advice}")
        self._command = [executable, *options]

    def submit_worker(self, number: int, script: Path, log_prefix: Path) -> Submission:
        # Use relative paths, since these launchers pass their arguments to a shell unquoted.
        job = [f"JOB={number}:{number}", f"{os.path.relpath(log_prefix)}.log", "sh", os.path.relpath(script), "JOB"]
        arguments = ["/bin/sh", "-c", _WATCHDOG_SCRIPT, "sh", *self._command, *job]
        with Path(f"{log_prefix}.launcher").open("wb") as output:
            process = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=output, stderr=output, process_group=0)
        return Submission(lambda: process.poll() is not None, lambda: _terminate_launcher(process))


def _terminate_launcher(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    process.stdin.close()
    # queue.pl and slurm.pl ignore the signal until they know their job ID.
    for signal_number in (*[signal.SIGTERM] * 4, signal.SIGKILL):
        with suppress(subprocess.TimeoutExpired):
            process.wait(2)
            return
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal_number)
    process.wait()


class _SlurmLauncher:
    """Submits with sbatch; `options` are its long options."""

    def __init__(self, options: Sequence[str]) -> None:
        self._options: dict[str, str | bool] = {}
        name = ""
        for token in options:
            if token.startswith("--"):
                name, equals, value = token[2:].partition("=")
                self._options[name] = value if equals else True
            elif self._options.get(name) is True and not token.startswith("-"):
                self._options[name] = token
            else:
                raise InputError(f"slurm takes sbatch's long options, as in --partition=cpu, and not {token}")
        self._options.pop("max-jobs-run", None)
        if not shutil.which("sbatch"):
            raise InputError("the launcher slurm needs sbatch, which is not on PATH")
        try:
            import submitit  # noqa: F401
        except ImportError as error:
            raise InputError("the launcher slurm needs submitit: pip install 'kaldiwrap[slurm]'") from error
        self._lock, self._last_poll_time, self._queued_job_ids = threading.Lock(), 0.0, set[str]()

    def submit_worker(self, number: int, script: Path, log_prefix: Path) -> Submission:
        import submitit
        from submitit.core.utils import FailedJobError

        executor = submitit.SlurmExecutor(script.parent / "submitit")
        executor.update_parameters(
            job_name="kaldiwrap",
            time=None,  # the partition's own limit, and not submitit's five minutes
            wckey=None,
            use_srun=False,
            stderr_to_stdout=True,
            additional_parameters={
                **{name.replace("-", "_"): value for name, value in self._options.items()},
                "output": f"{log_prefix}.log".replace("%", "%%"),
            },
        )
        with self._lock:
            try:
                job = executor.submit(submitit.helpers.CommandFunction(["sh", str(script), str(number)]))
            except FailedJobError as error:
                raise ToolError(f"Slurm refused a worker: {' '.join(str(error).split())}") from error
            self._queued_job_ids.add(job.job_id)
        return Submission(lambda: not self.is_queued(job.job_id), lambda: _run_slurm_command("scancel", job.job_id))

    def is_queued(self, job_id: str) -> bool:
        """Poll squeue, once for all workers. submitit would use sacct, which requires Slurm accounting."""
        with self._lock:
            if time.monotonic() - self._last_poll_time > _SQUEUE_INTERVAL_SECONDS:
                result = _run_slurm_command("squeue", "--me", "-aho", "%i")
                self._last_poll_time = time.monotonic()
                if result.returncode == 0:  # A busy controller does not mean that the workers have ended.
                    self._queued_job_ids = set(result.stdout.split())
            return job_id in self._queued_job_ids


def _run_slurm_command(*arguments: str) -> subprocess.CompletedProcess[str]:
    """Run without the user's filters: SQUEUE_PARTITION would hide a worker, and SCANCEL_STATE exempt one."""
    prefix = f"{arguments[0].upper()}_"
    variables = {name: value for name, value in os.environ.items() if not name.startswith(prefix)}
    return subprocess.run(arguments, env=variables, capture_output=True, text=True, process_group=0)
