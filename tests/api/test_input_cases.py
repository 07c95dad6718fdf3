"""Real-world audio inputs, through the API."""

import logging
import shutil

import numpy as np
import pytest
import soundfile
from threadpoolctl import threadpool_info, threadpool_limits

import kaldiwrap as package
from kaldiwrap import InputError, Problem, Recognizer, audio
from kaldiwrap.acoustic.gaussians import GmmScorer
from kaldiwrap.corpus import read_corpus

RATE = 8000
TIME = np.arange(4 * RATE) / RATE


def make_tones(*frequencies):
    return sum(np.sin(2 * np.pi * frequency * TIME) for frequency in frequencies) / 8


def make_noise(deviation):
    return np.random.default_rng(0).normal(0, deviation, len(TIME))


NOT_SPEECH = {
    "digital silence": 0 * TIME,
    "offset": 0 * TIME + 0.1,
    "hiss": make_noise(0.05),
    "bursts of hiss": make_noise(0.05) * (TIME % 2 > 1.4),
    "hum": make_tones(50, 150, 250) + make_noise(1e-4),
    "dial tone": make_tones(350, 440),
    "busy tone": make_tones(480, 620) * (TIME % 1 > 0.5) + make_noise(1e-4),
    "beep": make_tones(1000) * (abs(TIME - 2) < 0.2),
    "keys": sum(make_tones(697, 1209 + 130 * key) * (abs(TIME - 1 - key / 4) < 0.05) for key in range(3)),
    "click": 1.0 * (TIME == 2) + make_noise(1e-4),
}


@pytest.fixture(scope="module")
def recognizer(model):
    with Recognizer(model) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def seven(data):
    return data / "digits/audio/7_george_0.flac"


@pytest.fixture(scope="module")
def samples(seven):
    return soundfile.read(seven, dtype="float32")[0]


def stream_samples(recognizer, samples, rate=RATE, size=160):
    stream = recognizer.stream(rate)
    finals = [
        result for offset in range(0, len(samples), size) for result in stream.accept(samples[offset : offset + size])
    ]
    return [result.text for result in finals + stream.finish()]


@pytest.mark.parametrize("sound", NOT_SPEECH.values(), ids=NOT_SPEECH)
def test_non_speech_gives_no_words(recognizer, sound):
    result = recognizer.transcribe(sound, RATE)
    assert (result.text, result.language, result.confidence) == ("", None, 0)
    assert stream_samples(recognizer, sound) == []


@pytest.mark.parametrize(
    ("name", "audio_format", "subtype", "rate"),
    [
        ("a.wav", "WAV", "ULAW", 8000),
        ("a.txt", "WAV", "PCM_24", 44_100),
        ("it's a, ñ.wav", "OGG", "VORBIS", 16_000),
        ("upload", "MP3", "MPEG_LAYER_III", 48_000),
    ],
)
def test_a_file_is_read_by_its_content(recognizer, samples, tmp_path, name, audio_format, subtype, rate):
    soundfile.write(tmp_path / name, audio.resample_audio(samples, RATE, rate), rate, subtype, format=audio_format)
    assert recognizer.transcribe(tmp_path / name).text == "seven"


@pytest.mark.parametrize("gains", [(0, 1), (1, -1)], ids=["one silent", "opposed"])
def test_stereo_loses_no_speech(recognizer, samples, gains):
    stereo = np.outer(np.pad(samples, RATE // 2), gains)
    assert recognizer.transcribe(stereo, RATE).text == "seven"
    assert stream_samples(recognizer, stereo) == ["seven"]
    assert recognizer.stream(RATE).accept(stereo[:0]) == []


def test_a_corpus_is_transcribed_by_channel(recognizer, samples, tmp_path):
    soundfile.write(tmp_path / "call.wav", np.outer(samples, [0, 1]), RATE)
    results = recognizer.transcribe_corpus(tmp_path / "call.wav", channels=True)
    assert [(result.id, result.text) for result in results] == [("call-A", ""), ("call-B", "seven")]


def test_bad_files_among_good_ones_are_listed_with_reasons(recognizer, seven, samples, tmp_path):
    shutil.copyfile(seven, tmp_path / "good.flac")
    (tmp_path / "empty.wav").touch()
    soundfile.write(tmp_path / "short.wav", samples[:100], RATE)
    soundfile.write(tmp_path / "nan.wav", samples * np.nan, RATE, "FLOAT")
    results = {result.id: result for result in recognizer.transcribe_corpus(tmp_path)}
    assert results.pop("good").text == "seven"
    for name, reason in {"empty": "empty file", "short": "too short", "nan": "not numbers"}.items():
        assert isinstance(results[name], Problem)
        assert reason in results[name].reason
        with pytest.raises(InputError, match=reason):
            recognizer.transcribe(tmp_path / f"{name}.wav")


def test_results_are_independent_of_order_batching_and_duplicates(recognizer, digits):
    paths = [result.audio.path for result in read_corpus([digits / "test.tsv"]).utterances[::20]]
    separate = [recognizer.transcribe(path).words for path in paths]
    batched = recognizer.transcribe_corpus([*paths[::-1], paths[0]])
    assert [result.words for result in batched] == [*separate[::-1], separate[0]]


@pytest.mark.parametrize("name", ["wav.scp", "table.tsv", "."])
def test_one_recording_never_runs_a_command_or_names_another(model, seven, tmp_path, name):
    (tmp_path / "wav.scp").write_text(f"a touch {tmp_path}/ran |\n")
    (tmp_path / "table.tsv").write_text(f"audio\n{seven}\n")
    with Recognizer(model) as recognizer:
        for call in (recognizer.align, recognizer.adapt, lambda path, _: recognizer.transcribe(path)):
            with pytest.raises(InputError):
                call(tmp_path / name, "seven")
    assert not (tmp_path / "ran").exists()


def test_the_narrowband_warning_is_logged_once(digits, samples, tmp_path, caplog):
    settings = {"preset": "gmm", "schedule": ["mono"], "sample_rate": 16_000}
    model = package.train(digits / "test.tsv", tmp_path / "model", settings=settings)
    for transcribe in (
        lambda instance: instance.transcribe(samples, RATE),
        lambda instance: stream_samples(instance, samples),
    ):
        with Recognizer(model) as recognizer, caplog.at_level(logging.WARNING):
            caplog.clear()
            stream_samples(recognizer, audio.resample_audio(samples, RATE, 16_000), 16_000)
            assert not caplog.messages
            transcribe(recognizer), transcribe(recognizer)
            (message,) = caplog.messages
            assert "at 8000 Hz" in message


def test_input_past_a_limit_is_refused(recognizer, seven, tmp_path):
    with soundfile.SoundFile(tmp_path / "long.wav", "w", 4000, 1, "PCM_U8") as file:
        file.write(np.zeros(10))
    size, header = 25 * 3600 * 4000, (tmp_path / "long.wav").read_bytes()[:40]
    with (tmp_path / "long.wav").open("wb") as file:
        file.write(header + size.to_bytes(4, "little"))
        file.truncate(44 + size)
    with pytest.raises(InputError, match="longer than 24 hours"):
        recognizer.transcribe(tmp_path / "long.wav")
    with pytest.raises(InputError, match="longer than 24 hours"):
        recognizer.align(tmp_path / "long.wav", "seven")
    with pytest.raises(InputError, match="at most 500,000"):
        recognizer.transcribe(seven, phrases=["seven"] * 500_001)
    with pytest.raises(InputError, match="too long to be a phrase"):
        recognizer.transcribe(seven, phrases=["seven " * 10_000])
    with pytest.raises(InputError, match="from 0 to 1,000"):
        recognizer.transcribe(seven, n_best=-1)


def test_blas_has_one_thread_only_while_recognising(recognizer, seven, samples, monkeypatch):
    def get_thread_counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def record_thread_counts(*arguments):
        recorded_counts.append(get_thread_counts())
        return score(*arguments)

    recorded_counts, score = [], GmmScorer.compute_log_likelihoods
    monkeypatch.setattr(GmmScorer, "compute_log_likelihoods", record_thread_counts)
    with threadpool_limits(2):
        before = get_thread_counts()
        recognizer.transcribe(seven), recognizer.align(seven, "seven"), stream_samples(recognizer, samples)
        assert [get_thread_counts() for _ in recognizer.transcribe_corpus(seven)] == [before]
        assert get_thread_counts() == before
    assert len(recorded_counts) >= 4
    assert all(counts == {1} for counts in recorded_counts)
