"""Backward compatibility with models of format 1, which `make_samples.py` built with the first release."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import kaldiwrap
from kaldiwrap.acoustic.tdnn_scorer import TDNN_FILE, TdnnScorer
from kaldiwrap.acoustic.transition_model import TransitionModel
from kaldiwrap.model.manifest import Manifest

MODELS = ["bundle", "bundle/codecs/gsm", "tied"]
REFERENCES = {
    "city": ("go to denver", "en"),
    "numbers": ("call three one", "en"),
    "spanish": ("marca cuatro por favor", "es"),
}


def contains_table(actual, expected):
    """Return whether `actual` has every key and value of `expected`, recursively."""
    if isinstance(expected, dict):
        return all(key in actual and contains_table(actual[key], value) for key, value in expected.items())
    return actual == expected


@pytest.mark.parametrize("name", MODELS)
def test_every_manifest_key_is_loaded(samples, name):
    manifest = Manifest.load(samples / name)
    manifest.verify_files(samples / name, "")
    loaded = json.loads(json.dumps(manifest, default=vars))
    assert contains_table(loaded, json.loads((samples / name / "model.json").read_bytes()))


@pytest.mark.parametrize("name", MODELS)
def test_transcribing(samples, name):
    with kaldiwrap.Recognizer(samples / name) as recognizer:
        for recording, reference in REFERENCES.items():
            hypothesis = recognizer.transcribe(samples / f"{recording}.flac")
            assert (hypothesis.text, hypothesis.language) == reference
            assert hypothesis.confidence > 0.8
        assert recognizer.transcribe(samples / "spanish.flac", language="es").text == REFERENCES["spanish"][0]
        phrases = ["go to dover", "go to dallas", "call one"]
        assert recognizer.transcribe(samples / "new-city.flac", phrases=phrases).text == "go to dover"


@pytest.mark.parametrize("name", ["bundle", "tied"])
def test_aligning(samples, name):
    with kaldiwrap.Recognizer(samples / name) as recognizer:
        words = recognizer.align(samples / "numbers.flac", "call three one", language="en").words
    assert [word.start for word in words] == pytest.approx([0.22, 0.52, 0.81], abs=0.05)
    assert [phone.phone for phone in words[1].phones] == ["θ", "ɹ", "iː"]


def test_extending_a_class(samples, tmp_path):
    (tmp_path / "cities.txt").write_text("Dover\ten\n")
    extended = kaldiwrap.extend(samples / "bundle", tmp_path / "new", classes={"city": tmp_path / "cities.txt"})
    with kaldiwrap.Recognizer(extended) as recognizer:
        assert recognizer.transcribe(samples / "new-city.flac").text == "go to dover"
        assert recognizer.transcribe(samples / "spanish.flac").text == REFERENCES["spanish"][0]


def test_extending_with_text(samples, tmp_path):
    (tmp_path / "text.txt").write_text("Call three won.\n")
    options = {"lm_text": tmp_path / "text.txt", "language": "en", "text_weight": 0.9}
    with kaldiwrap.Recognizer(kaldiwrap.extend(samples / "tied", tmp_path / "new", **options)) as recognizer:
        assert recognizer.transcribe(samples / "numbers.flac").text == "call three won"
        assert recognizer.transcribe(samples / "spanish.flac").text == REFERENCES["spanish"][0]


def test_a_profile_loads_and_accumulates(samples):
    with kaldiwrap.Recognizer(samples / "bundle", samples / "profile.npz") as recognizer:
        assert recognizer.transcribe(samples / "city.flac").text == "go to denver"
        assert recognizer.adapt(samples / "city.flac", "go to denver", language="en").num_utterances == 41


def test_a_bundle_routes_by_codec(samples, tmp_path, caplog):
    soundfile.write(tmp_path / "call.wav", *soundfile.read(samples / "city.flac"), "GSM610")
    caplog.set_level("INFO", "kaldiwrap")
    with kaldiwrap.Recognizer(samples / "bundle") as recognizer:
        assert recognizer.transcribe(tmp_path / "call.wav").text == "go to denver"
    assert "model for gsm" in caplog.text


@pytest.fixture
def tdnn_model(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1-tdnn.zip"), tmp_path / "tdnn")
    return tmp_path / "tdnn"


def test_a_tdnn_gives_the_scores_of_the_release_that_wrote_it(tdnn_model):
    num_pdfs = TransitionModel.load(tdnn_model / "am/final.mdl").num_pdfs
    scorer = TdnnScorer.load(tdnn_model / "am" / TDNN_FILE, 16, num_pdfs)
    scores = scorer.compute_log_likelihoods(np.sin(np.arange(40 * 16, dtype=np.float32)).reshape(40, 16))
    assert scores[[0, 20, 39], [0, 30, 60]] == pytest.approx([-1.19064, -0.59472, 0.61609], abs=1e-3)


def test_a_model_with_a_tdnn_still_uses_it_when_saved_in_format_2(tdnn_model, samples, tmp_path, monkeypatch):
    (tmp_path / "words.txt").write_text("Dover\ten\n")
    extended = kaldiwrap.extend(tdnn_model, tmp_path / "new", words=tmp_path / "words.txt")
    table = json.loads((extended / "model.json").read_bytes())
    assert (table["format_version"], table["acoustic_model"]["kind"]) == (2, "gmm-tdnn")
    calls, compute = [], TdnnScorer.compute_log_likelihoods
    monkeypatch.setattr(TdnnScorer, "compute_log_likelihoods", lambda *args: calls.append(1) or compute(*args))
    for model in (tdnn_model, extended):
        calls.clear()
        with kaldiwrap.Recognizer(model) as recognizer:
            assert recognizer.transcribe(samples / "city.flac").text == "go to denver"
        assert calls
