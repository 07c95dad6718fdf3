import logging
import os
import resource
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import replace

import pytest
from click.testing import CliRunner

from kaldiwrap.cli import cli
from kaldiwrap.corpus import read_corpus, write_table

STEP_SETTINGS = """
steps.mono = { passes = 4, realign = [2, 3], growth_passes = 3, gaussians = 120 }
steps.tri = { passes = 2, realign = [], growth_passes = 1 }
steps.lda = { passes = 2, realign = [], mllt = [2], growth_passes = 1, lda_dimension = 16 }
steps.sat = { passes = 3, realign = [2], fmllr = [2], growth_passes = 1 }
"""


@pytest.fixture
def run_command(monkeypatch):
    """Run a command in this process, for speed. It may fail, but never with a traceback."""
    logger = logging.getLogger("kaldiwrap")
    monkeypatch.setattr(logger, "handlers", [])
    monkeypatch.setattr(logger, "propagate", False)  # xdist cannot report a logged path that is not UTF-8
    level = logger.level

    def run(*arguments, check=True):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert not check or result.exit_code == 0, result.stderr
        return result

    yield run
    logger.setLevel(level)


@pytest.fixture
def get_error(run_command):
    """Run a command that must fail, and return its error line."""

    def run(*arguments):
        result = run_command(*arguments, check=False)
        assert result.exit_code == 1, result.output
        assert result.stderr.splitlines()[-1].startswith("Error: ")
        return result.stderr.splitlines()[-1]

    return run


@pytest.fixture
def limit_file_size(monkeypatch):
    """Simulate a full disk with a context manager that limits the file size."""
    # Python would cache truncated bytecode, and later fail to import it.
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    @contextmanager
    def set_limit(size):
        previous_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, previous_limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, previous_limits)

    return set_limit


@pytest.fixture(scope="session")
def read_files():
    """Return the bytes of a file, or of all files under a directory, by relative path."""

    def read_tree(root):
        paths = [root, *root.rglob("*")]
        return {str(path.relative_to(root)): path.read_bytes() for path in paths if path.is_file()}

    return read_tree


@pytest.fixture(scope="session")
def project(digits, build_once):
    """A minimal training directory: `train.tsv` and its audio, `dev.tsv`, and `small.toml`."""

    def build_project(directory):
        (directory / "audio").mkdir()
        utterances = read_corpus([digits / "train.tsv"]).utterances
        for name, selected in {"train": utterances[::6], "dev": utterances[1::48]}.items():
            paths = [shutil.copy(utterance.audio.path, directory / "audio") for utterance in selected]
            copies = [
                replace(utterance, audio=replace(utterance.audio, path=directory / path))
                for utterance, path in zip(selected, paths, strict=True)
            ]
            write_table(copies, directory / f"{name}.tsv")
            table = (directory / f"{name}.tsv").read_text()
            (directory / f"{name}.tsv").write_text(table.replace(f"{directory}/", ""))
        (directory / "small.toml").write_text(f'preset = "gmm"{STEP_SETTINGS}')
        (directory / "mono.toml").write_text(f'preset = "gmm"\nschedule = ["mono"]{STEP_SETTINGS}')

    return build_once("faults-project", build_project)


@pytest.fixture
def working_directory(samples, tmp_path, monkeypatch):
    """The working directory: the samples, `model` (a copy of one), a corpus `corpus.tsv`, and `words.txt`.

    `bundle` and `tied` are symlinks, and must not be modified.
    """
    directory = shutil.copytree(samples / "bundle/codecs/gsm", tmp_path / "here/model").parent
    for path in samples.glob("[!.]*"):
        (os.symlink if path.is_dir() else shutil.copy)(path, directory / path.name)
    rows = ["audio\ttext\tlanguage", "city.flac\tgo to denver\ten", "numbers.flac\tcall three one\ten"]
    (directory / "corpus.tsv").write_text("\n".join(rows))
    (directory / "words.txt").write_text("Dover\ten\n")
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture(scope="session")
def run_in_mount_namespace():
    """Run a shell script in a private mount namespace."""
    prefix = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")

    def run(script, **options):
        result = subprocess.run([*prefix, "sh", "-ec", script], capture_output=True, text=True, **options)
        assert "Traceback" not in result.stderr, result.stderr
        return result

    return run
