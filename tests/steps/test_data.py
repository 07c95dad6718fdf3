import shutil
from pathlib import Path
from random import Random

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kaldiwrap.corpus import read_corpus

KEYS = [f"{speaker}-{number:02}" for speaker, count in {"ann": 7, "bo": 3, "cy": 13}.items() for number in range(count)]
SPEAKERS = ["ann", "bo", "cy"]
FILES = {
    "utt2spk": [f"{key} {key[:-3]}" for key in KEYS],
    "spk2utt": [" ".join([name, *(key for key in KEYS if key[:-3] == name)]) for name in SPEAKERS],
    "text": [f"{key} word {key}" for key in KEYS],
    "segments": [f"{key} tape{index // 5} {index} {index + 0.5}" for index, key in enumerate(KEYS)],
    "wav.scp": [f"tape{index} sox  tape{index}.flac -t wav - |" for index in range(5)],
    "reco2file_and_channel": [f"tape{index} tape{index} A" for index in range(5)],
    "feats.scp": [f"{key} raw.ark:{index}" for index, key in enumerate(KEYS)],
    "utt2num_frames": [f"{key} {index * 7 % 10 + 5}" for index, key in enumerate(KEYS)],
    "utt2lang": [f"{key} en" for key in KEYS],
    "cmvn.scp": [f"{name} cmvn.ark:{index}" for index, name in enumerate(SPEAKERS)],
    "spk2gender": [f"{name} f" for name in SPEAKERS],
    "frame_shift": ["0.01"],
}
DAMAGED = FILES | {
    "text": FILES["text"][:0:-1],
    "wav.scp": [*FILES["wav.scp"][:-1], "unused x.wav"],
    "spk2gender": ["ann f", "cy m"],
    "utt2lang": FILES["utt2lang"] * 2,
}


@pytest.fixture(autouse=True)
def source(recipe_directory, write_files):
    write_files("all", FILES)


def read_utterance_ids(directory):
    return [line.split()[0] for line in Path(directory, "utt2spk").read_text().splitlines()]


@pytest.mark.parametrize("method", ["", "--first", "--last", "--shortest", "--per-spk"])
def test_subsets_match_kaldi(method, run_kaldi_script, run_cli, read_files):
    run_kaldi_script(f"utils/subset_data_dir.sh {method} all 5 theirs")
    run_cli(f"data subset {method} all 5 ours")
    assert read_files("ours") == read_files("theirs")


def test_subsets_include_speaker_and_recording_tables(run_cli, read_files, write_files):
    write_files(".", {"list": ["bo extra", "nobody"], "all/stm": [";; head", "tape0 A ann 0 1 x", "tape1 A bo 7 8 y"]})
    write_files("all", {"spk2age": ["bo 40"]})
    run_cli("data subset --spk-list list all bo")
    tables = read_files("bo")
    assert read_utterance_ids("bo") == KEYS[7:10] and tables["cmvn.scp"] == [["bo", "cmvn.ark:1"]]
    assert tables["spk2age"] == [["bo", "40"]]
    assert [row[0] for row in tables["wav.scp"] + tables["stm"]] == ["tape1", ";;", "tape1"]
    run_cli("data subset --speakers all 8 some"), run_cli("data subset --random all 8 any")
    assert len(read_utterance_ids("some")) in (10, 13, 16, 20) and len(read_utterance_ids("any")) == 8
    run_cli("data hold-out --cv-spk-percent 30 all rest cv")
    assert (
        sorted(read_utterance_ids("rest") + read_utterance_ids("cv")) == KEYS and len(read_files("cv")["spk2utt"]) == 1
    )
    assert "has only 23" in run_cli("data subset all 24 many", fails=True)


def test_fix_and_combine_match_kaldi(run_kaldi_script, run_cli, read_files, write_files):
    write_files("ours", DAMAGED), write_files("theirs", DAMAGED)
    run_kaldi_script("utils/fix_data_dir.sh theirs"), run_cli("data fix ours")
    assert read_files("ours") == read_files("theirs")
    run_cli("data copy --utt-prefix z --spk-prefix z ours z")
    run_kaldi_script("utils/combine_data.sh both z all"), run_cli("data combine joined z all")
    assert read_files("joined") == read_files("both")
    run_kaldi_script("utils/validate_data_dir.sh joined")


def test_validation_names_the_line_and_fix_keeps_a_backup(run_cli, write_files, read_files):
    write_files("bad", DAMAGED)
    before, report = read_files("bad"), run_cli("data validate bad", fails=True)
    for line in (
        "bad/text:2: 'cy-11' should come before 'cy-12'",
        "bad/text: lacks the utterance 'ann-00' of utt2spk:1",
        "bad/wav.scp:5: the recording 'unused' is not in segments",
        "bad/spk2gender: lacks the speaker 'bo'",
    ):
        assert line in report
    assert read_files("bad") == before
    run_cli("data fix bad"), run_cli("data validate bad")
    assert read_utterance_ids("bad") == KEYS[1:7] + KEYS[10:20]
    write_files("bad", {"utt2lang": FILES["utt2lang"][2:]})
    before_second_fix = read_files("bad")
    run_cli("data fix bad")
    assert (
        read_files("bad/.backup/1").items() <= before.items()
        and read_files("bad/.backup/2")["text"] == before_second_fix["text"]
    )


@pytest.mark.parametrize(
    ("name", "line", "message"),
    [
        ("segments", "ann-00 tape0 2 1", "a later end"),
        ("text", "ann-00 <s> hello", "other than <s>"),
        ("wav.scp", "tape0 ~/a.wav", "without ~"),
        ("spk2gender", "ann female", "m or f"),
    ],
)
def test_invalid_values_that_need_manual_correction_are_not_dropped(name, line, message, run_cli, write_files):
    write_files("all", {name: [line, *FILES[name][1:]]})
    for command in ("validate all", "fix all", "subset all 3 few"):
        report = run_cli(f"data {command}", fails=True)
        assert f"all/{name}:1:" in report and message in report
    assert read_utterance_ids("all") == KEYS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252"])
def test_fix_converts_windows_text_files(encoding, run_cli):
    lines = [f"{key} déjà\xa0vu" for key in KEYS]
    Path("all/text").write_bytes("\r\n\r\n".join(lines).encode(encoding))
    assert "all/text:1:" in run_cli("data validate all", fails=True)
    run_cli("data fix all"), run_cli("data validate all")
    assert Path("all/text").read_bytes() == "".join(f"{key} déjà vu\n" for key in KEYS).encode()


def test_file_names_keep_their_bytes(run_cli, write_files):
    write_files("all", {"wav.scp": [f"tape{index} cafe\u0301  {index}.wav" for index in range(5)]})
    run_cli("data copy all copy")
    assert Path("copy/wav.scp").read_bytes() == Path("all/wav.scp").read_bytes()


def test_user_files_in_the_output_are_preserved(run_cli, write_files, read_files):
    write_files("out", {"notes": ["mine"], "text": ["x old"], "vad.scp": ["x y"], "split2/1/text": ["x old"]})
    run_cli("data subset all 3 out")
    assert read_files("out")["notes"] == [["mine"]] and read_files("out/.backup/1").keys() == {"text", "vad.scp"}
    assert not Path("out/split2").exists()
    write_files("out", {"vad.scp": ["made later"]})
    written = Path("out/text").stat().st_mtime_ns
    run_cli("data subset all 3 out")
    assert Path("out/text").stat().st_mtime_ns == written and Path("out/vad.scp").exists()
    run_cli("data subset all 4 out")
    assert read_files("out/.backup/2").keys() == {"vad.scp"}
    Path("link").symlink_to("all")
    for output in ("all", "link", "all/inside"):
        assert "the input" in run_cli(f"data subset all 3 {output}", fails=True)
    assert "comes first" in run_cli("data combine all out new", fails=True) and read_utterance_ids("all") == KEYS


def test_combine_rejects_conflicting_values(run_cli, write_files):
    write_files("other", FILES | {"text": ["ann-00 different", *FILES["text"][1:]]})
    assert "other/text:1: 'ann-00' has another value in all" in run_cli("data combine x all other", fails=True)


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers())
def test_fix_gives_a_valid_directory_from_dropped_or_shuffled_lines(run_cli, write_files, seed):
    random = Random(seed)
    shutil.rmtree("all")
    files = {name: [rows[0], *(row for row in rows[1:] if random.random() < 0.9)] for name, rows in FILES.items()}
    write_files("all", {name: random.sample(rows, len(rows)) for name, rows in files.items()})
    run_cli("data fix all")
    assert "is valid" in run_cli("data validate all") and read_utterance_ids("all")[0] == "ann-00"


def test_import_speed_and_mixed_segments_on_real_audio(run_cli, read_files, write_files, data):
    audio = [utterance.audio for utterance in read_corpus([data / "digits/digits.tsv"]).utterances[:1]]
    rows = [f"a1\t{audio[0].path}\tRoom 2.\ta\ten", f"b1\t{audio[0].path}\tNo\tb\tes"]
    write_files(".", {"t.tsv": ["id\taudio\ttext\tspeaker\tlanguage", *rows]})
    run_cli("data import t.tsv real")
    assert read_files("real")["text"] == [["a1", "room@en", "two@en"], ["b1", "no@es"]]
    seconds = float(read_files("real")["utt2dur"][0][1])
    Path("real/utt2dur").unlink()
    run_cli("data perturb-speed real fast"), run_cli("data validate --no-feats fast")
    lengths = {utterance.id: utterance.seconds for utterance in read_corpus([Path("fast")]).utterances}
    assert lengths == pytest.approx({key: float(value) for key, value in read_files("fast")["utt2dur"]}, abs=2e-3)
    assert lengths["sp0.9-a1"] == pytest.approx(seconds / 0.9, abs=2e-3) and len(lengths) == 6
    run_cli("data combine mixed all real"), run_cli("data validate --no-feats mixed")
    assert read_files("mixed")["segments"][0] == ["a1", "a1", "0", f"{seconds:.4f}"]
