import unicodedata
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from praatio import textgrid

from kaldiwrap.audio import AudioSource, load
from kaldiwrap.corpus import Origin, read_corpus
from kaldiwrap.corpus.unique_ids import disambiguate_ids
from kaldiwrap.corpus.utterance import CorpusEntry
from kaldiwrap.errors import InputError


def get_fields(corpus, *names):
    rows = [tuple(getattr(utterance, name) for name in names) for utterance in corpus.utterances]
    return rows if len(names) > 1 else [row[0] for row in rows]


def get_reasons(corpus):
    return {problem.id: problem.reason for problem in corpus.problems}


def test_table(write_audio, write_text):
    write_audio("c/b b.wav", 2)
    write_audio("c/sub/é,'.flac", 1, 16000)
    table = write_text("c/t.tsv", "audio\ttext\tspeaker\tlanguage", "b b.wav\tHi, 2!\tann\tEN_us", "sub\\é,'.flac\tÉté")
    assert get_fields(read_corpus([table], "French"), "id", "text", "speaker", "language", "seconds", "origin") == [
        ("b b", "Hi, 2!", "ann", "en", 2, Origin(table, 2)),
        ("é,'", "Été", None, "fr", 1, Origin(table, 3)),
    ]
    assert get_fields(read_corpus([table.parent]), "sample_rate") == [8000, 16000]


def test_decomposed_file_names(write_audio, write_text, tmp_path):
    write_audio(unicodedata.normalize("NFD", "c/été.wav"))
    write_text("c/été.txt", "oui")
    for path in (write_text("t.csv", "audio,text", "c/été.wav,oui"), tmp_path / "c"):
        assert get_fields(read_corpus([path]), "id", "text") == [("été", "oui")]


def test_times(write_audio, write_text):
    write_audio("a.wav", 62)
    rows = ["a.wav;x;0,5;1,25", "a.wav;y;0:01:00.5;1:02.2", "a.wav;z;61;", "a.wav;w;70;71"]
    corpus = read_corpus([write_text("t.csv", "Audio;Text;Start (s);End (s)", *rows)])
    assert get_fields(corpus, "id", "seconds") == [("a-0.50-1.25", 0.75), ("a-60.50-62.20", 1.5), ("a-61.00-end", 1)]
    assert "lasts 62.00 s" in get_reasons(corpus)["a-70.00-71.00"]


@pytest.mark.parametrize(
    ("column", "cell"), [("start", "soon"), ("end", "nan"), ("start", "-2"), ("channel", "L"), ("language", "?")]
)
def test_bad_cells_name_their_line(write_text, column, cell):
    with pytest.raises(InputError, match=r"t\.csv:2: '.*' is not a"):
        read_corpus([write_text("t.csv", f"audio,text,{column}", f"a.wav,yes,{cell}")])


def test_bad_files_are_reported_and_the_others_are_read(write_audio, write_text, tmp_path):
    write_audio("good.wav"), write_audio("brief.wav", 0.02), write_text("junk.wav", "junk"), write_text("empty.wav")
    names = ["junk", "good", "brief", "empty", "absent"]
    rows = [*(f"{name}\t{name}.wav\tyes" for name in names), "mute\tgood.wav", "good\tbrief.wav\tno", "void\t\tno"]
    corpus = read_corpus([write_text("t.tsv", "id\taudio\ttext", *rows, f"pipe\ttouch {tmp_path}/ran |\tno")])
    assert get_fields(corpus, "id") == ["good"]
    expected = ["not audio", "too short", "empty file", "No such file", "no transcript", "already used on line 3"]
    for problem, message in zip(corpus.problems, [*expected, "no audio", "No such file"], strict=True):
        assert message in problem.reason
    assert not (tmp_path / "ran").exists()


def test_audio_directory(write_audio, write_text, tmp_path):
    for name in ("ann/1.wav", "bob/1.wav", "bob/2.FLAC", "top.wav", "mute.wav", "broken.wav"):
        write_audio(f"c/{name}")
    write_text("c/ann/1.txt", "one", "two"), write_text("c/bob/1.lab", "uno"), write_text("c/bob/2.TXT", "dos")
    (
        write_text("c/top.wav.txt", "top"),
        write_text("c/lost.txt", "x"),
        write_text("c/README.txt", "x"),
        write_text("c/._top.wav", "x"),
    )
    write_text("c/broken.TextGrid", "x")
    (tmp_path / "c/ann/loop").symlink_to(tmp_path / "c")
    corpus = read_corpus([tmp_path / "c"])
    assert get_fields(corpus, "id", "text", "speaker") == [
        ("top", "top", None),
        ("ann/1", "one two", "ann"),
        ("bob/1", "uno", "bob"),
        ("2", "dos", "bob"),
    ]
    assert list(get_reasons(corpus)) == ["broken", "mute", "lost"]
    untranscribed = read_corpus([tmp_path / "c"], transcribed=False)
    assert (get_fields(untranscribed, "text"), untranscribed.problems) == ([None] * 6, [])


def test_audio_files_as_arguments(write_audio, write_text, tmp_path):
    paths = [
        write_audio("x/a.wav"),
        write_audio("y/a.wav"),
        write_audio("b.wav"),
        write_audio("b.flac"),
        tmp_path / "b.wav",
    ]
    paths += [write_audio("c.wav").rename(tmp_path / "c.bin"), tmp_path / "absent.wav", write_text("junk.bin", "junk")]
    corpus = read_corpus(paths, transcribed=False)
    assert get_fields(corpus, "id") == ["x/a", "y/a", "b.wav", "b.flac", "b.wav-2", "c"]
    assert list(get_reasons(corpus)) == ["absent", "junk"]


@pytest.mark.parametrize("name", ["absent", "absent.tsv", "book.xlsx", ""])
def test_missing_or_unsupported_corpus(tmp_path, name):
    with pytest.raises(InputError, match=r"No such file|spreadsheet|no recordings"):
        read_corpus([tmp_path / name])


@pytest.mark.parametrize(
    ("tiers", "expected"),
    [
        (
            {"Ana": [(0, 1, "hola")], "Ben": [(1, 2, "hi")], "notes": [(0, 2, "loud")]},
            [("hola", "Ana", 1), ("hi", "Ben", 1)],
        ),
        ({"sentence": [(0, 2, "Hi there")], "words": [(0, 1, "hi")]}, [("Hi there", None, 2)]),
        (
            {"Ana - words": [(0, 1, "a"), (1, 2, "b"), (2, 3, "sil"), (3, 4, "c")], "Ana - phones": [(0, 1, "ə")]},
            [("a b", "Ana", 2.1), ("c", "Ana", 1.1)],
        ),
        ({"A": [(0, 1, "yes")], "B": [(0, 2, "no")]}, [("yes", "talk/A", 1), ("no", "talk/B", 2)]),
    ],
)
def test_textgrid_tiers(write_audio, tmp_path, tiers, expected):
    write_audio("talk.wav", 4)
    grid = textgrid.Textgrid()
    for name, intervals in tiers.items():
        grid.addTier(textgrid.IntervalTier(name, intervals, 0, 4))
    grid.save(str(tmp_path / "talk.TextGrid"), "long_textgrid", includeBlankSpaces=True)
    corpus = read_corpus([tmp_path])
    assert [
        (utterance.text, utterance.speaker, round(utterance.seconds, 3)) for utterance in corpus.utterances
    ] == expected


def test_kaldi_directory(write_audio, write_text, tmp_path):
    write_audio("s5/wav/a b.wav", 3, channels=2), write_audio("s5/wav/c.flac", 2, 16000)
    write_text("s5/data/train/wav.scp", "r2 sox wav/c.flac -t wav - |", "r1\twav/a b.wav", "r3 false |")
    segments = ["z r1 1 -1 1", "a r2 0.5 2.3", "far r1 0 4", "lost r9 0 1", "failed r3 0 1", "mute r1 0 1"]
    write_text("s5/data/train/segments", *segments)
    write_text("s5/data/train/text", "a  one two", "z three", "far x", "lost x", "failed x", "extra x")
    write_text("s5/data/train/utt2spk", "a a", "z ann")
    write_text("s5/data/train/utt2lang", "a es")
    corpus = read_corpus([tmp_path / "s5/data/train"], "en")
    assert get_fields(corpus, "id", "text", "speaker", "language", "seconds", "sample_rate") == [
        ("z", "three", "ann", "en", 2, 8000),
        ("a", "one two", None, "es", 1.5, 16000),
    ]
    assert corpus.utterances[0].audio.channel == 1
    assert len(load(corpus.utterances[1].audio, 8000)) == 12000
    assert list(get_reasons(corpus)) == ["far", "lost", "failed", "mute", "extra"]


@pytest.mark.parametrize(("name", "lines"), [("segments", ["u r 0 1", "v r 0"]), ("text", ["r yes", "r no"])])
def test_malformed_kaldi_files(write_text, tmp_path, name, lines):
    write_text("wav.scp", "r a.wav"), write_text("text", "r yes"), write_text(name, *lines)
    with pytest.raises(InputError, match=f"{name}:2: "):
        read_corpus([tmp_path])


def test_only_a_named_kaldi_directory_runs_commands(write_audio, write_text, tmp_path):
    write_audio("a.wav"), write_text("inner/wav.scp", f"r touch {tmp_path}/ran |")
    assert get_fields(read_corpus([tmp_path], transcribed=False), "id") == ["a"]
    assert not (tmp_path / "ran").exists()


def test_librispeech(write_audio, write_text, tmp_path):
    write_audio("61/70/61-70-0001.flac"), write_audio("61/70/61-70-0002.flac"), write_text("SPEAKERS.TXT", "x")
    write_text("61/70/61-70.trans.txt", "61-70-0001 HE SAID", "61-70-0003 GONE")
    corpus = read_corpus([tmp_path])
    assert get_fields(corpus, "id", "text", "speaker") == [("61-70-0001", "HE SAID", "61")]
    assert list(get_reasons(corpus)) == ["61-70-0002", "61-70-0003"]


def test_common_voice(data):
    corpus = read_corpus([data / "commonvoice/sv-SE/validated.tsv", data / "commonvoice/fr"])
    assert (get_fields(corpus, "language"), corpus.problems) == (["sv"] * 60 + ["fr"] * 60, [])
    assert get_fields(corpus, "text", "speaker", "sample_rate")[0] == ("Det kan jag inte!", "sv000", 48000)


def test_ids_and_speakers_across_corpora(write_audio, write_text):
    def write_corpus(name, directory):
        write_audio(f"{directory}/a.wav")
        return write_text(name, "id,audio,text,speaker", "1,a.wav,x,ann", f"{name[2:-4]},a.wav,x,spk1")

    first, second, third = (
        write_corpus("x/train.csv", "x"),
        write_corpus("x/dev.csv", "x"),
        write_corpus("y/more.csv", "y"),
    )
    assert get_fields(read_corpus([first, second]), "id", "speaker") == [
        *[("train/1", "ann"), ("train", "spk1"), ("dev/1", "ann"), ("dev", "spk1")]
    ]
    assert get_fields(read_corpus([first, third]), "speaker") == ["ann", "train/spk1", "ann", "more/spk1"]


@given(st.lists(st.tuples(st.sampled_from(["a", "a-2", "x/a", "y/a", "x/y/a"]), st.booleans()), max_size=8))
def test_ids_are_always_distinct(specs):
    entries = [
        CorpusEntry(
            name if is_explicit else Path(name).name,
            Origin(Path("t")),
            AudioSource(Path("/", name)),
            has_explicit_id=is_explicit,
        )
        for name, is_explicit in specs
    ]
    disambiguate_ids([(Path("/t"), [entry]) for entry in entries])
    assert len({entry.id for entry in entries}) == len(specs)
