"""What tools/benchmarks/all.py runs, caches and reports. Nothing here depends on a measured time."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[2] / "tools/benchmarks"


def test_memory_excludes_the_parent_and_a_failure_shows_stderr():
    measure = runpy.run_path(BENCHMARKS / "measuring.py")["measure"]
    assert 100 < measure([sys.executable, "-c", "b'x' * 100_000_000"]).largest_megabytes < 140
    assert measure(["true"]).largest_megabytes < 30
    with pytest.raises(SystemExit, match="the cause"):
        measure(["sh", "-c", "echo the $0 >&2; false", "cause"])


def test_parts_are_skipped_or_cached_and_targets_are_evaluated(tmp_path):
    def run_parts(*parts):
        result = subprocess.run(
            [sys.executable, BENCHMARKS / "all.py", tmp_path, *parts], capture_output=True, text=True, check=True
        )
        return re.sub(" +", " ", result.stdout), re.findall(r"^[\d:]+ (\S+)$", result.stderr, re.MULTILINE)

    def make_row(train, decode, wer):
        return {"train": [train, 0, 0, 0], "decode": [decode, 0, 0, 0], "wer": wer, "interval": [0, 9]}

    report, started = run_parts("grammars", "an4*")
    assert started == ["grammars"]
    assert "| an4-stock | skipped: needs --data, --kaldi |" in report
    assert "| AN4 | Training, times faster | at least 2 | not measured | |" in report

    cached = json.loads((tmp_path / "results/grammars.json").read_bytes())
    del cached["text"]
    synthetic = {
        "an4": {"kaldiwrap": make_row(10, 2, 3)},
        "an4-gmm": {"`--preset gmm`": make_row(10, 2, 5)},
        "an4-stock-training": {"Stock scripts, training": {"train": [60, 0, 0, 0]}},
        "an4-stock": {"Stock scripts": make_row(60, 6, 4.5)},
    }
    for part, rows in synthetic.items():
        (tmp_path / f"results/{part}.json").write_text(json.dumps(cached | {"task": "an4", "rows": rows}))
    report, started = run_parts("grammars", "an4")
    assert not started
    assert "| JSGF |" in report
    assert "| AN4 | Training, times faster | at least 2 | 6.00 | yes |" in report
    assert "| AN4 | `--preset gmm`: decoding, times faster | at least 4 | 3.00 | **no** |" in report
    assert "| at most 0 points | 0.50 points | **no** |" in report
