"""Bootstrapping from a seed model or a seed corpus, and acoustic-only corpora."""

from dataclasses import replace

import numpy as np

from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.formats.archive import ScpIndex
from kaldiwrap.formats.kaldi_text import read_symbols
from kaldiwrap.recipe.settings import Inputs, Settings
from kaldiwrap.recipe.train import train, train_acoustic_model
from kaldiwrap.training.loop import read_summary


def read_frame_phones(step_directory):
    index = ScpIndex.load(step_directory / "ali.scp")
    names = {phone_id: name for name, phone_id in read_symbols(step_directory / "phones.txt").items()}
    phones = GmmHmm.load(step_directory / "final.mdl").phone_of[
        np.concatenate([alignment for _, alignment in index.read_entries(index)])
    ]
    return np.array([names[phone].split("_")[0].split("@")[0] for phone in phones])


def test_a_seed_model_with_other_phones_and_features_reproduces_its_alignments(model, digits, tmp_path):
    one_pass = {"passes": 1, "realign": [], "growth_passes": 1}
    overrides = {"schedule": ["mono"], "steps": {"mono": one_pass}, "sample_rate": 16000, "phones": {"apart": "all"}}
    settings, expected = (
        Settings.from_table(overrides, tmp_path, "gmm"),
        read_frame_phones(model.with_name("model.work") / "am-lda"),
    )
    flat, bootstrapped = (
        read_frame_phones(train_acoustic_model(Inputs((digits / "train.tsv",), start_from=start), settings, tmp_path))
        for start in (None, model)
    )
    assert (bootstrapped == expected).mean() > 0.8 > 0.6 > (flat == expected).mean()


def test_early_steps_use_only_the_seed_corpus_and_acoustic_only_words_are_excluded(
    train_utterances, write_corpus, tmp_path
):
    seed = write_corpus("seed", train_utterances[::4])
    task = write_corpus("task", [utterance for utterance in train_utterances[1::4] if utterance.text != "nine"])
    inputs = Inputs((task,), seed=(seed,), acoustic_only=(seed,))
    train(inputs, replace(Settings.load("gmm"), schedule=("mono", "tri", "lda")), tmp_path / "model")
    counts = [len(ScpIndex.load(tmp_path / f"model.work/am-{name}/ali.scp")) for name in ("mono", "tri", "lda")]
    assert counts == [120, 120, 228]
    words = (tmp_path / "model/lang/words.txt").read_text().split()
    assert "eight" in words
    assert "nine" not in words


def test_a_step_outputs_no_alignments_from_an_older_tree(train_utterances, write_corpus, tmp_path):
    steps = {"mono": {"share": 0.9, "least_minutes": 0}, "tri": {"share": 0.5, "least_minutes": 0}}
    settings = Settings.from_table({"schedule": ["mono", "tri"], "steps": steps}, tmp_path, "gmm")
    step_directory = train_acoustic_model(
        Inputs((write_corpus("some", train_utterances[::3]),)), settings, tmp_path / "am"
    )
    assert all(name.startswith(str(step_directory)) for name, _ in ScpIndex.load(step_directory / "ali.scp").values())
    assert not read_summary(step_directory)["unaligned"]
