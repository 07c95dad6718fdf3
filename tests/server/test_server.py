import io
import json
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress

import numpy as np
import psutil
import pytest
import soundfile
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from kaldiwrap import audio
from kaldiwrap.corpus import read_corpus

EOF = '{"eof" : 1}'


@pytest.fixture(scope="module")
def server(model, tmp_path_factory):
    model = shutil.copytree(model, tmp_path_factory.mktemp("served") / "model")
    arguments = [sys.executable, "-m", "kaldiwrap", "serve", model, "--port", "0", "--max-calls", "3"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
        assert "Traceback" not in process.communicate(timeout=60)[1]
        assert process.returncode == 0


@pytest.fixture(scope="module")
def address(server):
    url = server.stderr.readline().split()[-1]
    assert url.startswith("ws://127.0.0.1:")
    return url


@pytest.fixture(scope="module")
def make_pcm(digits):
    clips = {utterance.text: utterance.audio for utterance in read_corpus([digits / "test.tsv"]).utterances[::-1]}

    def build_pcm(*words, rate=8000, silence_seconds=0.8):
        gap = np.zeros(round(silence_seconds * rate), np.float32)
        samples = np.concatenate([segment for word in words for segment in (audio.load(clips[word], rate), gap)])
        return (samples * 32767).astype("<i2").tobytes()

    return build_pcm


def run_session(address, data, config=None, **options):
    """Send `data` and return the replies: one per chunk and one for EOF, as Vosk's clients expect."""
    with connect(address, proxy=None, **options) as connection:
        if config:
            connection.send(json.dumps({"config": config}))
        replies = []
        for message in [*(data[offset : offset + 3200] for offset in range(0, len(data), 3200)), EOF]:
            connection.send(message)
            replies.append(json.loads(connection.recv(60)))
        with pytest.raises(ConnectionClosed):
            connection.recv(60)
    return replies


def encode_file(pcm_data, rate, subtype="PCM_16", audio_format="WAV"):
    soundfile.write(file := io.BytesIO(), np.frombuffer(pcm_data, "<i2"), rate, subtype, format=audio_format)
    return file.getvalue()


def get_texts(replies):
    return [reply["text"] for reply in replies if "text" in reply]


def test_a_call_with_no_config_as_asterisk_makes_it(address, make_pcm):
    replies = run_session(address, make_pcm("four", "seven"), subprotocols=["ws"])
    assert get_texts(replies) == ["four", "seven", ""]
    assert {"partial": "seven"} in replies
    final = next(reply for reply in replies if reply.get("text") == "seven")
    assert final["language"] == "en"
    assert final["result"][0].keys() >= {"word", "start", "end", "conf"}
    assert final["result"][0]["start"] > 1


def test_the_end_of_the_stream_ends_an_utterance(address, make_pcm):
    replies = run_session(
        address, make_pcm("nine", rate=16000, silence_seconds=0.1), {"sample_rate": 16000.0, "words": 0}
    )
    assert replies[-1] == {"text": "nine", "language": "en"}


def test_the_words_of_a_phrase_list_come_in_any_order(address, make_pcm):
    config = {"phrase_list": ["one two\0", 'say "four"', "[unk]"]}
    assert get_texts(run_session(address, make_pcm("four", "one", silence_seconds=0.1), config)) == ["four one"]


def test_alternatives(address, make_pcm):
    final = run_session(address, make_pcm("two", silence_seconds=0), {"max_alternatives": 3})[-1]
    assert final["alternatives"][0]["text"] == "two"


@pytest.mark.parametrize("sound", ["silence", "hiss", "busy tone"])
def test_a_stream_without_speech_gives_no_words(address, sound):
    time = np.arange(32_000) / 8000
    samples = {
        "silence": 0 * time,
        "hiss": np.random.default_rng(0).normal(0, 1000, len(time)),
        "busy tone": 8000 * np.sin(2 * np.pi * 425 * time) * (time % 1 > 0.5),
    }[sound]
    *partials, final = run_session(address, samples.astype("<i2").tobytes())
    assert partials == [{"partial": ""}] * 20
    assert final == {"text": "", "language": None}


def test_a_wav_file_gives_its_own_rate(address, make_pcm):
    pcm_data = make_pcm("four", "nine", rate=22_050)
    raw_replies, wav_replies = (
        run_session(address, pcm_data, {"sample_rate": 22_050}),
        run_session(address, encode_file(pcm_data, 22_050)),
    )
    assert get_texts(wav_replies) == ["four", "nine", ""]
    assert [reply for reply in wav_replies if "text" in reply] == [reply for reply in raw_replies if "text" in reply]


def test_timestamps_continue_after_reconfiguration(address, make_pcm):
    first = make_pcm("four")
    with connect(address, proxy=None) as connection:
        for message in (first, '{"config": {"phrase_list": ["nine"]}}', make_pcm("nine")):
            connection.send(message)
        four, nine = (json.loads(connection.recv(60))["result"][0] for _ in range(2))
    assert (four["word"], nine["word"]) == ("four", "nine")
    assert nine["start"] == pytest.approx(len(first) / 16_000, abs=0.2)


def test_a_connection_survives_a_killed_decoder_and_a_deleted_model(server, address, make_pcm):
    with connect(address, proxy=None) as connection:
        connection.send(make_pcm("four"))
        assert json.loads(connection.recv(60))["text"] == "four"
        decoders = [child for child in psutil.Process(server.pid).children() if "latgen" in child.name()]
        assert decoders
        shutil.rmtree(server.args[4])
        for decoder in decoders:
            decoder.kill()
        connection.send(make_pcm("nine"))
        assert json.loads(connection.recv(60))["text"] == "nine"


def test_a_request_names_no_file_and_runs_no_command(address, make_pcm, tmp_path):
    command = f"touch {tmp_path}/ran |"
    config = {"model": command, "grammar": command, "phrase_list": ["four", 'x"; import <a.*>; $(ls) |']}
    assert get_texts(run_session(address, make_pcm("four", silence_seconds=0.1), config)) == ["four"]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("messages", "expected_error"),
    [
        (["hello"], "must be JSON"),
        (['{"config": {"sample_rate": 1}}'], "sample_rate from 4000"),
        (['{"config": {"sample_rate": "fast"}}'], "must be numbers"),
        (['{"config": {"phrase_list": "one"}}'], "list of strings"),
        (['{"config": {"language": "fi"}}', b"\0\0"], "no words of fi"),
        (['{"config": {"language": "\\ud800"}}', b"\0\0"], "language"),
        ([json.dumps({"config": {"phrase_list": ["one"] * 20_001}})], "at most 20,000 phrases"),
        ([encode_file(bytes(800), 8000, "ULAW")], "8-bit; send mono 16-bit"),
        ([encode_file(bytes(800), 8000, audio_format="FLAC")], "compressed"),
    ],
)
def test_an_invalid_request_gets_an_error_and_affects_no_other_connection(address, make_pcm, messages, expected_error):
    with connect(address, proxy=None) as good, connect(address, proxy=None) as bad:
        good.send(make_pcm("five", silence_seconds=0.1))
        good.recv(60)
        for message in messages:
            bad.send(message)
        assert expected_error in json.loads(bad.recv(60))["error"]
        good.send(EOF)
        assert json.loads(good.recv(60))["text"] == "five"


def test_an_oversized_message_closes_the_connection(address):
    with connect(address, proxy=None) as connection, pytest.raises(ConnectionClosed) as closed:
        connection.send(bytes(2 << 20))
        connection.recv(60)
    assert closed.value.rcvd is None or closed.value.rcvd.code == 1009


def test_a_connection_beyond_the_limit_is_refused(address):
    replies = []
    with ExitStack() as stack:
        for _ in range(4):
            connection = stack.enter_context(connect(address, proxy=None))
            with suppress(ConnectionClosed):
                connection.send(bytes(2))
            replies.append(json.loads(connection.recv(60)))
    assert {"error": "too many connections (--max-calls)"} in replies
    assert 1 <= replies.count({"partial": ""}) <= 3
