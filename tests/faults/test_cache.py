import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kaldiwrap.engine.cache import ensure_cached_directory
from kaldiwrap.errors import InputError


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KALDIWRAP_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def build_entry():
    def write_entry(directory):
        assert not any(directory.iterdir())
        write_entry.calls += 1
        time.sleep(0.02)
        (directory / "complete").write_text("yes")

    write_entry.calls = 0
    return write_entry


def test_killed_build_is_repeated_exactly_once(cache, build_entry):
    script = (
        "import os; from kaldiwrap.engine.cache import ensure_cached_directory\n"
        "ensure_cached_directory('entry', lambda path: [(path / 'partial').touch(), os.kill(os.getpid(), 9)])"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(ensure_cached_directory, ["entry"] * 4, [build_entry] * 4)) == {cache / "entry"}
    assert build_entry.calls == 1


def test_failed_build_is_removed(cache):
    with pytest.raises(ZeroDivisionError):
        ensure_cached_directory("entry", lambda directory: [(directory / "partial").touch(), 1 / 0])
    assert not (cache / "entry").exists()


def test_entry_with_a_missing_or_empty_file_is_rebuilt(cache, build_entry):
    (ensure_cached_directory("entry", build_entry) / "complete").unlink()
    (ensure_cached_directory("entry", build_entry) / "complete").write_text("")
    assert (ensure_cached_directory("entry", build_entry) / "complete").read_text() == "yes"


def test_unwritable_cache_falls_back_to_a_temporary_directory(cache, build_entry, caplog):
    cache.write_text("a file")
    assert ensure_cached_directory("entry", build_entry) == ensure_cached_directory("entry", build_entry)
    assert (build_entry.calls, caplog.text.count("cannot be written")) == (1, 1)
    with pytest.raises(InputError, match="set KALDIWRAP_CACHE"):
        ensure_cached_directory("kaldi", build_entry, persistent=True)
