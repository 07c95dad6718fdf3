import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.errors import InputError, ToolError
from kaldiwrap.formats.text import read_text
from kaldiwrap.runtime.cluster import coordinator, launchers, mailbox
from kaldiwrap.runtime.executor import distributed_map, get_worker_count, using_jobs
from kaldiwrap.runtime.process import build_command, run_pipeline


def run_scripts(*scripts):
    """Run each of `scripts` as a job; its `$PPID` is the worker."""
    commands = [build_command("sh", "-c", script) for script in scripts]
    return [output.decode().strip() for output in distributed_map(run_pipeline, commands)]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_workers_are_submitted_once_for_all_jobs_and_leave_nothing(launcher, count_events, tmp_path):
    before = tempfile.gettempdir()
    with using_jobs(5, f"{launcher} --mem 2G --max-jobs-run 2"):
        assert get_worker_count() == 2 and run_scripts() == [] and not count_events("submitted")
        assert Path(tempfile.gettempdir()).is_relative_to(tmp_path)
        assert run_scripts("sleep 0.3; echo a", "echo b", "echo c") == ["a", "b", "c"]
        assert len(set(run_scripts(*["echo $PPID"] * 20))) <= 2
    assert count_events("submitted") == 2 and tempfile.gettempdir() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["launch.sh", "queue.txt"]


def test_workers_inherit_the_blas_kernel_selection(launcher, monkeypatch):
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Nehalem")
    with using_jobs(1, launcher):
        assert run_scripts("echo $OPENBLAS_CORETYPE") == ["Nehalem"]


@pytest.mark.parametrize("signal_name", ["TERM", "KILL"])
def test_job_is_retried_when_its_worker_dies(launcher, count_events, caplog, signal_name):
    with using_jobs(1, launcher):
        assert run_scripts(f"if mkdir once; then kill -{signal_name} $PPID; sleep 9; fi; echo a", "echo b") == [
            "a",
            "b",
        ]
    assert count_events("submitted") == 2 and "worker 1 died" in caplog.text


def test_worker_is_replaced_after_heartbeat_timeout(launcher, monkeypatch):
    monkeypatch.setattr(coordinator, "HEARTBEAT_TIMEOUT_SECONDS", 3)
    freeze = "kill -STOP $PPID; until [ -e second ]; do sleep 0.1; done; kill -CONT $PPID; echo late"
    with using_jobs(1, launcher):
        assert run_scripts(f"if mkdir first; then {freeze}; else touch second; echo again; fi") == ["again"]


def test_job_that_always_kills_its_worker_fails(launcher, tmp_path):
    with pytest.raises(ToolError, match=r"worker died 3 times.*more memory"), using_jobs(1, launcher):
        run_scripts("echo >>tries; kill -9 $PPID")
    assert (tmp_path / "tries").read_text() == "\n" * 3
    assert list(tmp_path.glob("kaldiwrap-jobs-*/log/worker.3.log"))


def test_a_job_that_cannot_be_sent_does_not_stall_the_next(launcher):
    with using_jobs(1, launcher):
        with pytest.raises(TypeError, match="cannot be sent"):
            list(distributed_map(run_pipeline, [lambda: 0]))
        assert run_scripts("echo a") == ["a"]


def test_workers_that_exit_at_startup_have_a_retry_limit(launcher):
    Path(launcher).write_text('#!/bin/sh\n: >"${4%.sh}.${1#*:}/alive"; sleep 0.2; echo killed >&2\n')
    with pytest.raises(ToolError, match="could not start a worker: killed"), using_jobs(1, launcher):
        run_scripts("true")


@pytest.mark.parametrize(("rejected", "workers"), [({1, 2}, 1), (range(2, 9), 2)])
def test_rejected_submission_is_retried_and_reported_if_persistent(launcher, monkeypatch, caplog, rejected, workers):
    submit = launchers._KaldiLauncher.submit_worker

    def submit_or_reject(self, number, *rest):
        if number in rejected:
            raise ToolError("too many jobs")
        return submit(self, number, *rest)

    monkeypatch.setattr(launchers._KaldiLauncher, "submit_worker", submit_or_reject)
    monkeypatch.setattr(coordinator, "_RETRY_SECONDS", 0)
    with using_jobs(workers, launcher):
        assert run_scripts("echo a") == ["a"]
    assert ("fewer workers: too many jobs" in caplog.text) == (workers == 2)


def test_jobs_run_in_the_working_directory_at_submission(launcher, tmp_path, monkeypatch):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "text").write_text(name)
    with using_jobs(1, str(tmp_path / launcher)):
        for name in ("a", "b"):
            monkeypatch.chdir(tmp_path / name)
            assert list(distributed_map(read_text, [Path("text")])) == [name]


def test_empty_first_heartbeat_is_not_a_timeout(tmp_path, monkeypatch):
    heartbeat, later = mailbox.Heartbeat(tmp_path), time.monotonic() + 3600
    (tmp_path / mailbox.HEARTBEAT_FILE).touch()
    monkeypatch.setattr(time, "monotonic", lambda: later)
    assert heartbeat.get_age_seconds() == 0


def test_slurm_parses_a_limit_with_equals_sign_and_ignores_user_filters(tmp_path, monkeypatch):
    pytest.importorskip("submitit")
    for name in ("sbatch", "squeue"):
        (tmp_path / name).write_text('#!/bin/sh\n[ "$SQUEUE_PARTITION" ] || echo 7\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SQUEUE_PARTITION", "gpu")
    slurm, max_jobs = launchers.parse_launcher("slurm --partition=cpu --max-jobs-run=5")
    assert max_jobs == 5 and slurm.is_queued("7") and not slurm.is_queued("8")


def test_worker_errors_match_local_errors(launcher, count_events, tmp_path):
    (tmp_path / "bad.mdl").write_text("no model")
    cases = [
        (ToolError, run_pipeline, build_command("gmm-info", tmp_path / "bad.mdl")),
        (InputError, GmmHmm.load, tmp_path / "bad.mdl"),
        (FileNotFoundError, GmmHmm.load, tmp_path / "absent.mdl"),
        (InputError, read_text, tmp_path),
    ]

    def iter_messages():
        for error_class, job, item in cases:
            with pytest.raises(error_class) as failure:
                list(distributed_map(job, [item]))
            yield str(failure.value)

    with using_jobs(1, launcher):
        remote_messages = list(iter_messages())
        with pytest.raises(ToolError):
            run_scripts("echo >>tries; exit 1")
    assert remote_messages == list(iter_messages()) and "Expected token" in remote_messages[0]
    assert count_events("submitted") == 1 and (tmp_path / "tries").read_text() == "\n" * 2


@pytest.mark.parametrize(
    ("cmd", "message"),
    [
        ("./launch.sh --gpu 1", "could not start a worker: launch.sh: option --gpu is not described"),
        ("absent.pl --mem 2G", "absent.pl is not a program on PATH; source path.sh"),
        ("./launch.sh --mem '2G", "no closing quotation"),
        ("slurm -p cpu", "long options, as in --partition=cpu, and not -p"),
    ],
)
def test_unusable_launcher_is_reported(launcher, cmd, message):
    with pytest.raises((InputError, ToolError), match=message), using_jobs(2, cmd):
        run_scripts("true")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_command_cancels_what_is_queued(launcher, count_events, digits, tmp_path, signal_number):
    arguments = ["train", digits / "test.tsv", "-o", "model", "--nj", "3", "--cmd", f"{launcher} --hold 1"]
    with subprocess.Popen([sys.executable, "-m", "kaldiwrap", *arguments], stderr=subprocess.PIPE) as process:
        try:
            wait_until(lambda: count_events("submitted") == 3)
        finally:
            process.send_signal(signal_number)
        assert b"Traceback" not in process.communicate(timeout=60)[1]
    wait_until(lambda: count_events("cancelled") == 3)
    assert signal_number == signal.SIGKILL or not list(tmp_path.glob("kaldiwrap-jobs-*"))
