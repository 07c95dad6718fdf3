"""The CLIPS front end, and end-to-end tests of models with every front-end option."""

import json
from pathlib import Path

import numpy as np
import pytest

from kaldiwrap.corpus import read_corpus, write_table
from kaldiwrap.errors import InputError, ToolError
from kaldiwrap.features.front_end import compute_energy_and_crossings
from kaldiwrap.features.settings import FrontEndSettings
from kaldiwrap.formats.archive import encode_archive, encode_waves, parse_archive
from kaldiwrap.formats.binary import load_matrix
from kaldiwrap.recipe.settings import Settings
from kaldiwrap.runtime.process import build_command, run_pipeline

CLIPS = FrontEndSettings(energy=True, zero_crossings=True).build_front_end(8000)
ALL_OPTIONS_CONFIG = """
preset = "clips"
schedule = ["mono", "lda"]
tune = false
front_end = { cdcn = true, cdcn_codewords = 32 }
steps.lda.hda = "gaussians"
"""


@pytest.fixture(scope="module")
def all_options_model(digits, kaldiwrap, build_once):
    def train_model(directory):
        (directory / "settings.toml").write_text(ALL_OPTIONS_CONFIG)
        kaldiwrap("train", digits / "train.tsv", "-o", directory / "model", "--config", directory / "settings.toml")

    return build_once("every-front-end", train_model) / "model"


def compute_kaldi_mfccs(samples, rate, **options):
    program = build_command("compute-mfcc-feats", "ark:-", "ark:-", **options)
    return parse_archive(run_pipeline(program, stdin=encode_waves([("a", samples)], rate)))["a"]


@pytest.mark.parametrize("rate", [8000, 22_050])
def test_log_energy_matches_kaldi_on_every_frame(rate):
    samples = np.int16(np.random.default_rng(0).normal(size=11 * rate) * np.linspace(20, 3000, 11 * rate) + 500)
    expected = compute_kaldi_mfccs(samples, rate, sample_frequency=rate, dither=0)[:, 0]
    np.testing.assert_allclose(compute_energy_and_crossings(samples, rate)[:, 0], expected, atol=1e-3)


def test_a_tone_crosses_zero_twice_a_period_whatever_its_offset():
    tone = np.float32(np.sin(2 * np.pi * 1000 * np.arange(4000) / 8000 + 0.3) + 2)
    ((_, frames),) = CLIPS.extract([("a", tone)])
    np.testing.assert_allclose(frames[:, 14], 25, atol=0.6)


def test_the_43_dimensions_are_deltas_of_cepstra_and_energy_and_plain_crossings():
    frames = np.float32(np.random.default_rng(0).normal(size=(30, 15)))
    deltas = parse_archive(
        run_pipeline(build_command("add-deltas", "ark:-", "ark:-"), stdin=encode_archive([("a", frames)]))
    )
    actual = CLIPS.splice_frames(frames) @ CLIPS.build_delta_matrix().T
    assert actual.shape == (30, 43)
    np.testing.assert_allclose(actual, np.delete(deltas["a"], [29, 44], axis=1), atol=1e-5)


def test_cdcn_hda_mllt_and_the_clips_input_work_together(all_options_model, digits, kaldiwrap):
    lda_matrix, deltas = load_matrix(all_options_model / "am/final.mat"), CLIPS.build_delta_matrix()
    assert lda_matrix.shape == (24, 135)
    np.testing.assert_allclose(lda_matrix @ np.linalg.pinv(deltas) @ deltas, lda_matrix, atol=1e-3)
    saved = json.loads((all_options_model / "model.json").read_bytes())["front_end"]
    assert len(saved["clean_codebook"]["means"]) == 32
    assert json.loads(kaldiwrap("evaluate", all_options_model, digits / "test.tsv", "--json").stdout)["wer"] < 8


def test_kaldi_fails_on_features_that_it_cannot_compute(all_options_model, model):
    samples = np.ones(8000, np.int16)
    with pytest.raises(ToolError, match="only-kaldiwrap-computes=full-scale,mean-of-loud-frames"):
        compute_kaldi_mfccs(samples, 8000, config=model / "conf/mfcc.conf")
    with pytest.raises(ToolError, match="only-kaldiwrap-computes=cdcn,energy,zero-crossings"):
        compute_kaldi_mfccs(samples, 8000, config=all_options_model / "conf/mfcc.conf")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"front_end": {"cdcn_codewords": 100}}, "power of two"),
        ({"steps": {"lda": {"lda_input": "deltas"}}}, "more than its input's 39"),
        ({"steps": {"tri": {"hda": "states"}}}, "need lda_dimension"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_training(table, message):
    with pytest.raises(InputError, match=message):
        Settings.from_table(table, Path("settings.toml"))


def test_a_linear_map_reduces_the_wer_in_noise(model, digits, kaldiwrap, tmp_path):
    def add_noise(table, name):
        options = "--noise-kind", "white", "--snr", 5, "-o", tmp_path / name
        return kaldiwrap("simulate", table, *options).stdout.strip()

    def compute_wer(model):
        return json.loads(kaldiwrap("evaluate", model, test, "--json").stdout)["wer"]

    clean, small_corpus = tmp_path / "clean.tsv", tmp_path / "few.tsv"
    utterances = read_corpus([digits / "train.tsv"]).utterances[::3]
    write_table(utterances, clean)
    write_table(utterances[:5], small_corpus)
    degraded, test = add_noise(clean, "train"), add_noise(digits / "test.tsv", "test")
    kaldiwrap("compensate", model, clean, degraded, "-o", tmp_path / "mapped")
    assert compute_wer(tmp_path / "mapped") < 0.8 * compute_wer(model)
    narrowband = kaldiwrap("simulate", small_corpus, "--sample-rate", 4000, "-o", tmp_path / "narrow").stdout.strip()
    assert "narrowband" in kaldiwrap("transcribe", model, narrowband).stderr
    assert "narrowband" not in kaldiwrap("transcribe", tmp_path / "mapped", narrowband).stderr

    for pair, message in [((small_corpus, degraded), "needs 30 s"), ((clean, test), "has a counterpart")]:
        assert message in kaldiwrap("compensate", model, *pair, "-o", tmp_path / "no", check=False).stderr
        assert not (tmp_path / "no").exists()
