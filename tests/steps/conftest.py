import logging
import os
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from kaldiwrap.cli import cli
from kaldiwrap.engine import kaldi


@pytest.fixture(autouse=True)
def recipe_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_kaldi_script(tmp_path):
    """Run a shell line with Kaldi's `steps/` and `utils/` scripts, which no Kaldi package includes."""
    checkout = os.environ.get("KALDIWRAP_TEST_KALDI_CHECKOUT") or os.environ.get("KALDI_ROOT", "")
    recipe = Path(checkout) / "egs/wsj/s5"
    if not recipe.is_dir():
        pytest.skip("KALDIWRAP_TEST_KALDI_CHECKOUT does not name a checkout of Kaldi")
    for name in ("steps", "utils"):
        (tmp_path / name).symlink_to(recipe / name)
    (tmp_path / "path.sh").write_text("PATH=$PWD/utils:$PATH")

    def run(line):
        result = subprocess.run(["bash", "-ec", line], env=kaldi.environment(), capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    return run


@pytest.fixture
def run_cli(monkeypatch):
    """Run a kaldiwrap command line in this process, which is much faster, and return its output or error."""
    monkeypatch.setattr(cli, "callback", lambda quiet: None)
    # An earlier test may have installed a handler for standard error.
    monkeypatch.setattr(logging.getLogger("kaldiwrap"), "handlers", [])
    monkeypatch.setattr("gc.disable", lambda: None)

    def run(line, *more, fails=False):
        result = CliRunner().invoke(cli, [*line.split(), *map(str, more)], catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.output

    return run


@pytest.fixture
def write_files():
    """Write files into a directory, from a map of names to lines."""

    def write_lines(directory, files):
        for name, lines in files.items():
            Path(directory, name).parent.mkdir(parents=True, exist_ok=True)
            Path(directory, name).write_text("".join(f"{line}\n" for line in lines), "utf-8")

    return write_lines


@pytest.fixture
def read_files():
    """Read the non-hidden files of a directory as rows of fields."""

    def read_directory(directory):
        paths = (path for path in Path(directory).glob("[!.]*") if path.is_file())
        return {path.name: [line.split() for line in path.read_text("utf-8").splitlines()] for path in paths}

    return read_directory


@pytest.fixture(scope="session")
def recipe(digits, kaldiwrap, build_once):
    """A generated recipe for the digits corpus, after its `stages.sh` has run."""

    def build_recipe(directory):
        kaldiwrap("new", directory, digits / "train.tsv", "--test", digits / "test.tsv")
        result = subprocess.run([directory / "stages.sh"], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    return build_once("new-recipe", build_recipe)
