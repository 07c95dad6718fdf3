import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from kaldiwrap.audio import AudioSource, load
from kaldiwrap.corpus import read_corpus, write_data_dir, write_table
from kaldiwrap.corpus.writing import _compute_recording_id
from kaldiwrap.engine.kaldi import environment
from kaldiwrap.errors import InputError


@pytest.fixture(params=["whole", "segments"])
def utterances(request, write_audio, write_text):
    write_audio("plain.wav"), write_audio("it's é.wav"), write_audio("wide.flac", rate=16000), write_audio("lossy.mp3")
    write_audio("two.wav", channels=2)
    span = "0.25\t0.75" if request.param == "segments" else "\t"
    rows = [
        *['z 1\tplain.wav\t"Hi" there\t1\t', "z_1\tit's é.wav\tdéjà\t13\t", "b\twide.flac\tc\t1-x\t"],
        *["a\tlossy.mp3\td\t\t", "é\ttwo.wav\te\t1 x\t", "è\ttwo.wav\tf\t1\t1"],
    ]
    table = write_text("t.tsv", "id\taudio\ttext\tspeaker\tchannel\tstart\tend", *(f"{row}\t{span}" for row in rows))
    return read_corpus([table], "en").utterances


def test_table_round_trip_rewrites_nothing(utterances, tmp_path):
    path = tmp_path / "out/t.tsv"
    write_table(utterances, path)
    written = path.stat()
    write_table(utterances, path)
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (written.st_ino, written.st_mtime_ns)
    reloaded = read_corpus([path]).utterances
    assert [replace(utterance, origin=None) for utterance in reloaded] == [
        replace(utterance, origin=None) for utterance in utterances
    ]


def test_data_dir_is_sorted_and_has_the_same_audio(utterances, tmp_path):
    user_ids = write_data_dir(utterances, tmp_path / "a dir")
    pairs = [line.split() for line in (tmp_path / "a dir/utt2spk").read_text().splitlines()]
    assert pairs == sorted(pairs) == sorted(pairs, key=lambda pair: pair[::-1])
    assert len({speaker for _, speaker in pairs}) == 5
    reloaded = {user_ids[utterance.id]: utterance for utterance in read_corpus([tmp_path / "a dir"]).utterances}
    for utterance in utterances:
        copy = reloaded[utterance.id]
        assert (copy.text, copy.language, copy.sample_rate) == (utterance.text, "en", 8000)
        assert np.corrcoef(load(copy.audio, 8000), load(utterance.audio, 8000))[0, 1] > 0.98


def test_kaldi_reads_the_data_dir(utterances, tmp_path):
    write_data_dir(utterances, tmp_path / "first")
    write_data_dir(read_corpus([tmp_path / "first"]).utterances, tmp_path / "second", 16000)
    wav_command = (
        "extract-segments scp:wav.scp segments ark:-" if utterances[0].audio.end else "wav-copy scp:wav.scp ark:-"
    )
    command = f"{wav_command} | compute-mfcc-feats ark:- ark:- | feat-to-len ark:- ark,t:-"
    output = subprocess.check_output(command, shell=True, cwd=tmp_path / "second", env=environment(), text=True)
    assert output.split()[1::2] == [str(round(100 * utterance.seconds) - 2) for utterance in utterances]


def test_a_directory_of_other_files_is_rejected(utterances, tmp_path):
    with pytest.raises(InputError, match="other files"):
        write_data_dir(utterances, tmp_path)


def test_recording_ids_match_release_0_3():
    assert _compute_recording_id(AudioSource(Path("/a.wav"))) == "rec5848321b83754e76"
