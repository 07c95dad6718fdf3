"""Special characters in every path: inputs, outputs, the working directory, TMPDIR and the cache."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from kaldiwrap.engine.kaldi import KaldiInstallation

SPECIAL_NAME = "-a b,c;d'e\"é日本 [x]*{0}%s$(y)\\ #:12"
NOT_UTF_8 = os.fsdecode(b"caf\xe9")


def test_training_and_every_use_of_the_model(project, run_command, tmp_path, monkeypatch):
    name = NOT_UTF_8 + SPECIAL_NAME if sys.platform == "linux" else SPECIAL_NAME
    root = shutil.copytree(project, tmp_path / name)
    (root / "tmp").mkdir()
    monkeypatch.chdir(root)
    monkeypatch.setattr(tempfile, "tempdir", str(root / "tmp"))
    model, dev, words, lexicon, text = (root / f"{kind} {name}" for kind in ("m", "dev", "w", "l", "t"))
    words.write_text("zero\nnine\n")
    lexicon.write_text("zero Z IY1 R OW0\n")
    text.write_text("one two three\n")
    shutil.copy("dev.tsv", dev)
    inputs = ["--words", words, "--lexicon", lexicon, "--lm-text", text, "--language", "en"]
    run_command("train", "train.tsv", "--config", "small.toml", "-o", model, *inputs)
    assert "done in" not in run_command("train", "train.tsv", "--config", "small.toml", "-o", model, *inputs).stderr
    run_command("adapt", model, dev, "-o", f"{model}2", "--profile", root / f"p {name}")
    run_command("extend", f"{model}2", *inputs, "-o", f"{model}2")
    score = run_command("evaluate", f"{model}2", dev, "--json", "--report", root / f"{name}.html")
    assert json.loads(score.stdout)["wer"] <= 20
    run_command("align", model, dev, "--format", "textgrid", "-o", root / name)
    assert len(list((root / name).iterdir())) == 10
    zero = shutil.copy(sorted(Path("audio").iterdir())[0], root / f"a {name}")
    monkeypatch.setenv("KALDIWRAP_CACHE", str(root / "cache"))
    assert run_command("transcribe", model, zero, "--phrases", words).stdout == "zero\n"
    assert list((root / "cache").rglob("HCLG.fst"))


def test_kaldi_is_found_in_a_directory_with_a_colon(tmp_path):
    (tmp_path / SPECIAL_NAME).mkdir()
    (tmp_path / SPECIAL_NAME / "some-program").touch(0o755)
    assert (
        KaldiInstallation("cache", (tmp_path / SPECIAL_NAME,)).find_program("some-program")
        == tmp_path / SPECIAL_NAME / "some-program"
    )


def test_temporary_directory_that_kaldi_cannot_open_is_reported(working_directory, get_error, monkeypatch):
    (working_directory / "a|b").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(working_directory / "a|b"))
    assert "Kaldi cannot open a path with |" in get_error("align", "model", "corpus.tsv")


def test_help_imports_nothing_heavy():
    listing = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "kaldiwrap", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in listing.stderr.splitlines()}
    assert "transcribe" in listing.stdout
    assert not imported & {"numpy", "scipy", "rich", "jinja2", "soundfile", "chardet", "regex", "filelock"}
