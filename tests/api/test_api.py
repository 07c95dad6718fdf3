import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import soundfile

import kaldiwrap as package
from kaldiwrap import InputError, Problem, Recognizer, audio
from kaldiwrap.corpus import read_corpus
from kaldiwrap.recognizer import recognizer as recognizer_module
from kaldiwrap.recognizer.constraint import Constraint

RATE = 8000


@pytest.fixture(scope="module")
def recognizer(model):
    with Recognizer(model) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def clips(digits):
    """Thirty digits by four speakers, with their samples."""
    return [
        (utterance, audio.load(utterance.audio, RATE))
        for utterance in read_corpus([digits / "test.tsv"]).utterances[::4]
    ]


def join_with_silence(clips, seconds):
    noise = np.random.default_rng(0).normal(0, 1e-4, round(seconds * RATE)).astype(np.float32)
    segments = [segment for _, samples in clips for segment in (noise, samples / np.abs(samples).max() / 2)]
    return np.concatenate([*segments, noise]), np.cumsum([len(segment) / RATE for segment in segments])[::2]


def test_files_and_arrays_of_any_kind_give_the_same_words(recognizer, clips):
    utterance, samples = clips[7]
    expected = recognizer.transcribe(utterance.audio.path)
    assert expected.text == utterance.text
    stereo = np.stack([samples, samples])
    for array in (samples, samples.astype(float), (samples * 32768).astype(np.int16), stereo, stereo.T):
        assert recognizer.transcribe(array, RATE).words == expected.words
    assert recognizer.transcribe(audio.resample_audio(samples, RATE, 44_100), 44_100).text == expected.text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros(8000),), "need a sample_rate"),
        ((np.full(8000, np.nan), RATE), "not numbers"),
        (([0.0] * 8000, RATE), "NumPy array"),
        ((np.zeros(10), RATE), "too short"),
        (("absent.wav",), "absent.wav"),
    ],
)
def test_invalid_audio_raises_a_specific_error(recognizer, arguments, message):
    with pytest.raises(InputError, match=message):
        recognizer.transcribe(*arguments)


def test_concurrent_results_match_sequential_results(recognizer, clips):
    def transcribe_clip(item):
        return recognizer.transcribe(item[1], RATE)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(transcribe_clip, clips)) == list(map(transcribe_clip, clips))


def test_a_killed_decoder_is_replaced_and_closing_ends_every_process(model, clips, tmp_path):
    def list_decoders():
        children = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
        return [child for child in children if f"{link}/" in " ".join(child.cmdline())]

    link = tmp_path / "own"
    link.symlink_to(model)
    with Recognizer(link) as recognizer:
        first = recognizer.transcribe(clips[0][1], RATE)
        for decoder in list_decoders():
            decoder.kill()
        assert recognizer.transcribe(clips[0][1], RATE) == first
        assert list_decoders()
    assert not list_decoders()


def test_an_n_best_list_starts_with_the_text_and_has_no_repeats(recognizer, clips):
    noisy = clips[3][1] + np.random.default_rng(0).normal(0, clips[3][1].std() / 4, len(clips[3][1]))
    results = [recognizer.transcribe(samples, RATE, n_best=5) for samples in (noisy, join_with_silence(clips, 0.1)[0])]
    for result in results:
        texts = [alternative.text for alternative in result.alternatives]
        assert texts[0] == result.text
        assert len(set(texts)) == len(texts) <= 5
        assert 0 < sum(alternative.posterior for alternative in result.alternatives) <= 1.001
    assert len(results[1].alternatives) > 1


def test_phrases_apply_to_one_call_only(recognizer, clips):
    utterance, samples = clips[0]
    assert recognizer.transcribe(samples, RATE, phrases=["zero", "sixteen"]).text == utterance.text
    assert recognizer.transcribe(samples, RATE, phrases=["sixty six"]).text in ("", "sixty six")
    assert recognizer.transcribe(samples, RATE).text == utterance.text


def test_concurrent_phrase_lists_can_exceed_the_decoder_cache(recognizer, clips):
    def transcribe_clip(index):
        return recognizer.transcribe(clips[0][1], RATE, phrases=["zero", f"six {index + 20}"]).text

    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(transcribe_clip, range(12), timeout=300)) == ["zero"] * 12


def test_transcribe_corpus_reports_unreadable_files(recognizer, clips):
    problem, transcript = recognizer.transcribe_corpus([clips[0][0].audio.path, "absent.wav"])
    assert isinstance(problem, Problem)
    assert transcript.text == clips[0][0].text


def test_align_keeps_the_spelling(recognizer, clips):
    samples, starts = join_with_silence([clips[3], clips[6]], 0.5)
    tokens = [f"{clips[3][0].text.title()},", clips[6][0].text.upper()]
    words = recognizer.align(samples, " ".join(tokens), RATE).words
    assert [word.word for word in words] == tokens
    assert [word.start for word in words] == pytest.approx(starts, abs=0.2)


def test_adapting_gives_a_profile_that_another_recognizer_takes(model, clips, tmp_path):
    with Recognizer(model) as first:
        for utterance, samples in clips[:3]:
            profile = first.adapt(samples, utterance.text, RATE)
        profile.save(tmp_path / "ann.profile")
        with Recognizer(model, tmp_path / "ann.profile") as second:
            assert second.transcribe(clips[4][1], RATE).text == first.transcribe(clips[4][1], RATE).text
    assert profile.num_utterances == 3


def test_stream_results_are_independent_of_chunk_size(recognizer, clips):
    samples, starts = join_with_silence(clips[:6], 0.9)
    data = (samples * 32767).astype("<i2").tobytes()

    def stream_in_chunks(size):
        stream = recognizer.stream(RATE)
        finals = [
            final for offset in range(0, len(data), size) for final in stream.accept(data[offset : offset + size])
        ]
        assert stream.finish() == []
        return finals

    finals = stream_in_chunks(321)
    assert [final.text for final in finals] == [utterance.text for utterance, _ in clips[:6]]
    assert [final.words[0].start for final in finals] == pytest.approx(starts, abs=0.2)
    assert stream_in_chunks(len(data)) == finals


def test_a_stream_gives_partial_words_and_ends_on_demand(recognizer, clips):
    stream, (utterance, samples) = recognizer.stream(16_000), clips[2]
    assert stream.accept(audio.resample_audio(np.pad(samples, 2400), RATE, 16_000)) == []
    assert stream.partial() == utterance.text
    assert [final.text for final in stream.finish()] == [utterance.text]
    assert stream.partial() == ""


def test_a_long_two_channel_call_is_divided_and_transcribed_by_channel(kaldiwrap, model, clips, tmp_path):
    (left, starts), (right, _) = join_with_silence(clips, 1), join_with_silence(clips[::-1], 1)
    soundfile.write(tmp_path / "call.flac", np.stack([left, right], axis=1), RATE)
    lines = kaldiwrap("transcribe", model, tmp_path / "call.flac", "--channels", "--format", "json").stdout
    first, second = map(json.loads, lines.splitlines())
    references = [utterance.text for utterance, _ in clips]
    assert (first["id"], second["id"]) == ("call-A", "call-B")
    for result, expected in ((first, references), (second, references[::-1])):
        assert len(result["segments"]) == len(expected)
        assert sum(segment["text"] == word for segment, word in zip(result["segments"], expected, strict=True)) >= 27
    assert np.quantile(np.abs([segment["start"] for segment in first["segments"]] - starts), 0.9) < 0.2


def test_train_takes_settings_and_names_a_misspelt_one(digits, tmp_path):
    with pytest.raises(InputError, match="did you mean schedule"):
        package.train(digits / "test.tsv", tmp_path / "model", settings={"shedule": ["mono"]})
    model = package.train(str(digits / "test.tsv"), tmp_path / "model", settings={"schedule": ["mono"]})
    with Recognizer(model) as recognizer:
        assert recognizer.languages == ("en",)


def test_the_documented_import_paths_give_one_class_that_takes_a_constraint(recognizer, clips):
    assert Recognizer is recognizer_module.Recognizer
    utterance, _ = clips[0]
    (result,) = recognizer.transcribe_all([utterance], constraint=Constraint(["one"], reject=False))
    assert result.text == "one"
