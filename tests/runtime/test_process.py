import io
import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from kaldiwrap.errors import InputError, ToolError
from kaldiwrap.formats import binary
from kaldiwrap.formats.archive import encode_archive, parse_archive, read_key
from kaldiwrap.runtime.executor import using_jobs
from kaldiwrap.runtime.jobs import parallel_map
from kaldiwrap.runtime.process import build_command, current_log, run_pipeline
from kaldiwrap.runtime.process_pool import ProcessPool

MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_options_use_kaldi_syntax():
    command = build_command("gmm-est", "a b", 2, mix_up=9, binary=False, power=None)
    assert str(command) == "gmm-est --mix-up=9 --binary=false 'a b' 2"


def test_data_flows_through_a_pipeline():
    double = build_command("copy-matrix", "ark:-", "ark:-", scale=2)
    output = run_pipeline(double, double, stdin=encode_archive([("é", MATRIX)]))
    assert parse_archive(output)["é"].tolist() == (4 * MATRIX).tolist()


def test_an_early_failure_shows_kaldis_error_the_cause_and_the_log(tmp_path):
    token = current_log.set(tmp_path / "log.txt")
    with pytest.raises(ToolError) as failure:
        run_pipeline(build_command("gmm-copy", tmp_path / "absent.mdl", "-"), build_command("cat"))
    current_log.reset(token)
    message = str(failure.value)
    assert message.startswith("gmm-copy failed (exit status 255): Error opening input stream")
    assert "Likely cause: a file is missing" in message
    assert message.endswith(f"Log: {tmp_path / 'log.txt'}")
    assert "\n" not in message
    assert "absent.mdl" in (tmp_path / "log.txt").read_text()


def test_reader_is_reported_when_its_writer_gets_sigpipe():
    with pytest.raises(ToolError, match=r"^false failed"):
        run_pipeline(build_command("yes"), build_command("false"))


def test_killed_child_is_reported_as_out_of_memory():
    with pytest.raises(ToolError, match=r"SIGKILL.*memory") as killed:
        run_pipeline(build_command("sh", "-c", "kill -9 $$"))
    with pytest.raises(ToolError) as failed:
        run_pipeline(build_command("false"))
    assert str(killed.value.to_input_error("is damaged", "lat.gz")) == str(killed.value)
    assert str(failed.value.to_input_error("is damaged", "lat.gz")) == "lat.gz: is damaged"


@pytest.mark.skipif(not os.access("/dev/full", os.W_OK), reason="needs /dev/full")
def test_a_full_disk_is_reported():
    with pytest.raises(ToolError, match="the disk is full"):
        run_pipeline(build_command("copy-matrix", "ark:-", "ark:/dev/full"), stdin=encode_archive([("a", MATRIX)]))


def test_stdin_iterator_error_is_propagated():
    def generate_chunks():
        yield b"a"
        raise InputError("bad input")

    with pytest.raises(InputError, match="bad input"):
        run_pipeline(build_command("cat"), stdin=generate_chunks())


def test_failed_job_cancels_the_others_and_is_raised(tmp_path):
    def run_job(number):
        if number == 0:
            run_pipeline(
                build_command("sh", "-c", f"echo $$ >{tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; exec sleep 600")
            )
        while not (tmp_path / "pid").exists():
            time.sleep(0.01)
        raise InputError("the cause")

    with using_jobs(2), pytest.raises(InputError, match="the cause"):
        parallel_map(run_job, range(2))
    assert not is_running(int((tmp_path / "pid").read_text()))


@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_no_child_outlives_its_parent(tmp_path, signal_number):
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from kaldiwrap.runtime.process import *; from kaldiwrap.runtime.jobs import parallel_map\n"
        "parallel_map(run_pipeline, [build_command('sh', '-c', 'echo $$ >new; mv new pid; exec sleep 600')])"
    )
    parent = subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stderr=subprocess.DEVNULL)
    while not (tmp_path / "pid").exists():
        assert parent.poll() is None
        time.sleep(0.02)
    child = int((tmp_path / "pid").read_text())
    parent.send_signal(signal_number)
    parent.wait(60)
    deadline = time.monotonic() + 60
    while is_running(child) and time.monotonic() < deadline:
        time.sleep(0.02)
    assert not is_running(child)


def test_pooled_process_serves_many_requests_and_is_replaced_after_a_crash():
    def read_response(output):
        read_key(output)
        binary.expect_token(output, binary.HEADER)
        return binary.read_array(io.BytesIO(output.read(13 + MATRIX.nbytes)))

    pool = ProcessPool(build_command("copy-matrix", "ark:-", "ark,f:-", scale=3))
    for _ in range(3):
        assert pool.send_request(encode_archive([("a", MATRIX)]), read_response).sum() == 45
    with pytest.raises(ToolError, match="copy-matrix failed"):
        pool.send_request([b"a \0Bnonsense " + bytes(100)], read_response)
    assert pool.send_request(encode_archive([("a", MATRIX)]), read_response).sum() == 45
    pool.close()
