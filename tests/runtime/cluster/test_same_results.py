import json
import re
from pathlib import Path

from kaldiwrap.corpus import read_corpus, write_table
from kaldiwrap.recipe.settings import Inputs, Settings
from kaldiwrap.recipe.train import train
from kaldiwrap.runtime import executor
from kaldiwrap.runtime.executor import using_jobs
from kaldiwrap.training import blocks

SHORT = {"passes": 2, "realign": [2], "growth_passes": 2, "mllt": [], "fmllr": []}
ALL_JOB_TYPES_SETTINGS = {
    "preset": "gmm",
    "tune": False,
    "schedule": ["mono", "tri", "lda", "sat", "ptm"],
    "steps": {
        "mono": SHORT | {"gaussians": 150},
        "tri": SHORT | {"lda_dimension": 30, "hda": "gaussians", "quality": {"top": 3}},
        "lda": SHORT | {"mllt": [2]},
        "sat": SHORT | {"fmllr": [1, 2]},
        "ptm": {"passes": 2, "realign": [2]},
    },
}


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_the_launcher_changes_neither_the_model_nor_the_stages_keys(
    launcher, count_events, digits, model, tmp_path, monkeypatch
):
    monkeypatch.setattr(blocks, "BLOCK_FRAMES", 1000)
    monkeypatch.setattr(executor, "_MAX_PARTIAL_SUMS", 2)
    inputs = Inputs((digits / "test.tsv",), weights=(2,), start_from=model)
    settings = Settings.from_table(ALL_JOB_TYPES_SETTINGS, Path("settings"))
    with using_jobs(2):
        train(inputs, settings, tmp_path / "local")
    with using_jobs(3, launcher):
        train(inputs, settings, tmp_path / "again", tmp_path / "local.work")
        assert not count_events("submitted")
        train(inputs, settings, tmp_path / "remote")
    assert count_events("submitted") == 3 and len(list(tmp_path.glob("remote.work/am-sat/ali.*.ark"))) > 2
    assert read_files(tmp_path / "remote") == read_files(tmp_path / "local")


def test_corpus_is_decoded_by_speaker_and_returned_in_order(launcher, kaldiwrap, digits, model, tmp_path):
    mixed = sorted(read_corpus([digits / "test.tsv"]).utterances, key=lambda utterance: utterance.seconds)[::3]
    write_table(mixed, tmp_path / "mixed.tsv")
    arguments = "transcribe", model, tmp_path / "mixed.tsv", "--format", "json", "--n-best", 2
    local, remote = kaldiwrap(*arguments), kaldiwrap(*arguments, "--nj", 2, "--cmd", launcher)
    assert remote.stdout == local.stdout and re.search("Workers ran 4 jobs", remote.stderr)
    assert [json.loads(line)["id"] for line in remote.stdout.splitlines()] == [utterance.id for utterance in mixed]


def test_a_recipe_names_a_launcher_which_the_command_line_overrides(
    launcher, count_events, kaldiwrap, digits, tmp_path
):
    (tmp_path / "recipe.toml").write_text(
        f"""
        cmd = "{launcher} --mem 1G"
        jobs = 1
        [train]
        preset = "gmm"
        corpora = "{digits / "test.tsv"}"
        schedule = ["mono"]
        steps.mono = {{ passes = 1, realign = [], growth_passes = 1 }}
        tune = false
        """
    )
    kaldiwrap("run", "recipe.toml", "--cmd", "", "-o", "local")
    assert not count_events("submitted")
    kaldiwrap("run", "recipe.toml")
    assert count_events("submitted") == 1


def test_workers_compute_the_encoders_outputs_for_the_same_model(
    launcher, kaldiwrap, digits, write_checkpoint, tmp_path
):
    write_checkpoint(tmp_path / "encoder")
    (tmp_path / "small.toml").write_text('schedule = ["mono"]\nnetwork.examples = 10_000\n')
    training = "train", digits / "test.tsv", "--encoder", "encoder", "--config", "small.toml", "-o"
    kaldiwrap(*training, "local", "-j", 1)
    kaldiwrap(*training, "remote", "--nj", 3, "--cmd", launcher)
    assert len(list(tmp_path.glob("remote.work/encoder/outputs.*"))) == 3
    assert read_files(tmp_path / "remote") == read_files(tmp_path / "local")
    decoding = "transcribe", "local", digits / "test.tsv", "--format", "json"
    assert kaldiwrap(*decoding, "--nj", 2, "--cmd", launcher).stdout == kaldiwrap(*decoding).stdout
