"""Against a real Slurm, which tools/slurm.sh starts for each test."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[3] / "tools/slurm.sh"
KALDI = Path(os.environ.get("KALDIWRAP_TEST_KALDI_CHECKOUT", "absent"))
SLURM_PL = (KALDI / "egs/wsj/s5/utils/parallel/slurm.pl").absolute()
LAUNCHERS = [
    pytest.param(
        "slurm --mem 1G --time=10",
        marks=pytest.mark.skipif(not importlib.util.find_spec("submitit"), reason="submitit is not installed"),
    ),
    pytest.param(
        f"{SLURM_PL} --mem 1G",
        marks=pytest.mark.skipif(not SLURM_PL.exists(), reason="KALDIWRAP_TEST_KALDI_CHECKOUT is not set"),
        id="slurm.pl",
    ),
]
# The node has one slot, so of three workers two are still in the queue when Ctrl-C comes.
PROGRAM = """
import os, subprocess, sys, time
from kaldiwrap.runtime.executor import distributed_map, using_jobs
from kaldiwrap.runtime.process import build_command, run_pipeline

def run_script(script):
    return b"".join(distributed_map(run_pipeline, [build_command("sh", "-c", script)])).decode().strip()

def count_pending():
    return len(subprocess.check_output(["squeue", "-rht", "pending", "-o", "%i"]).split())

try:
    with using_jobs(3, sys.argv[1]):
        print(run_script("if mkdir once; then scancel $SLURM_JOB_ID; sleep 60; fi; echo $SLURM_CLUSTER_NAME"))
        while count_pending() < 2:
            time.sleep(0.1)
        run_script(f"kill -INT {os.getpid()}; sleep 60")
except KeyboardInterrupt:
    print(count_pending(), "pending")
while subprocess.check_output(["squeue", "-h"]):
    time.sleep(0.1)
"""


@pytest.fixture
def run_under_slurm(tmp_path):
    if not shutil.which("sbatch"):
        pytest.skip("Slurm is not installed: apt install slurm-wlm munge")
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("starting Slurm needs root, for a network namespace")
    environment = os.environ | {"SLURM_NODE_CPUS": "1"}
    return lambda *command: subprocess.run(
        [SCRIPT, *command], cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=200
    )


@pytest.mark.parametrize("cmd", LAUNCHERS)
def test_a_cancelled_job_is_retried_and_ctrl_c_empties_the_queue(run_under_slurm, tmp_path, cmd):
    result = run_under_slurm(sys.executable, "-c", PROGRAM, cmd)
    assert result.stdout == "loopback\n0 pending\n", result.stderr
    assert "died; submitting another" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["once"]


def test_slurm_rejection_is_reported(run_under_slurm, digits):
    pytest.importorskip("submitit")
    arguments = ["train", digits / "test.tsv", "-o", "model", "--cmd", "slurm --partition=absent"]
    result = run_under_slurm(sys.executable, "-m", "kaldiwrap", *arguments)
    assert result.returncode == 1 and "invalid partition specified: absent" in result.stderr
    assert "Traceback" not in result.stderr
