from pathlib import Path

import pytest

from kaldiwrap.lang.dict_dir import read_dict_dir


def read_pronunciations(directory):
    pronunciations = {}
    for entry in read_dict_dir(Path(directory)).entries:
        pronunciations.setdefault(entry.word, []).append(" ".join(entry.phones))
    return pronunciations


def test_words_keep_their_spelling_and_noises_get_noise_phones(run_cli, write_files, read_files):
    texts = {"text": ["a CAT <NOISE> 42 !SIL", "b gato cat@en 東京"], "utt2lang": ["a en", "b es"]}
    write_files("data", texts), write_files(".", {"more.txt": ["Dog"], "own.txt": ["dog\td ɑ ɡ z"]})
    run_cli("lexicon make -l en --lexicon own.txt data more.txt dict")
    pronunciations = read_pronunciations("dict")
    assert pronunciations.keys() == {"<unk>", "<NOISE>", "!SIL", "CAT", "cat@en", "42", "gato", "Dog"}
    assert pronunciations["CAT"] == pronunciations["cat@en"] == ["k æ t"] and pronunciations["gato"] == ["ɡ a t o"]
    assert (pronunciations["<NOISE>"], pronunciations["!SIL"]) == (["SPN"], ["SIL"]) and pronunciations["Dog"][
        0
    ].endswith("z")
    assert pronunciations["42"][0].startswith("f") and read_files("dict")["unpronounced.txt"][0][0] == "東京"


def test_a_dict_built_with_a_phone_table_is_compatible_with_the_model(run_cli, write_files, model):
    write_files(".", {"words": ["seven", "jam"]})
    table = model / "am/phones.txt"
    run_cli("lexicon make -l en words dict --phone-symbol-table", table)
    run_cli("lang prepare dict <unk> lang --phone-symbol-table", table)
    run_cli("lang validate lang")
    phones = [
        [line for line in path.read_text().splitlines() if line[0] != "#"] for path in (table, Path("lang/phones.txt"))
    ]
    assert phones[0] == phones[1] and "jam" in read_pronunciations("dict")


def test_compounds_go_through_dict_data_and_text(run_cli, write_files, read_files):
    lexicon = ["<UNK> SPN", "OF a v", "THE d a", "THE d i", "AVID a v i d"]
    phones = {"silence_phones.txt": ["SPN"], "optional_silence.txt": ["SPN"], "nonsilence_phones.txt": "avdi"}
    write_files("dict", phones | {"lexicon.txt": lexicon})
    texts = ["a AVID OF THE <UNK>", "b OF\tTHE <UNK> OF", "c THE", "d"]
    (
        write_files("data", {"text": texts, "utt2spk": [f"{key} s" for key in "abcd"]}),
        write_files(".", {"lm.txt": ["AVID OF THE"]}),
    )
    run_cli("lexicon compounds --threshold 2 2 data dict joined")
    assert read_pronunciations("joined") == read_pronunciations("dict") | {"OF_THE": ["a v d a", "a v d i"]}
    run_cli("data compounds data joined new")
    assert read_files("new")["text"] == [
        ["a", "AVID", "OF_THE", "<UNK>"],
        ["b", "OF_THE", "<UNK>", "OF"],
        ["c", "THE"],
        ["d"],
    ]
    assert run_cli("text join joined lm.txt") == "AVID OF_THE\n"


def test_probabilities_match_kaldi(recipe, run_kaldi_script, run_cli):
    run_kaldi_script(f"cd {recipe}; cp -r data/train data/lang data/local/dict exp/tri3 $OLDPWD")
    run_cli("lexicon add-probs train lang tri3 dict ours")
    counts = " ".join(f"tri3/{name}_counts_nowb.txt" for name in ("pron", "sil", "pron_bigram"))
    run_kaldi_script(f"steps/get_prons.sh train lang tri3; utils/dict_dir_add_pronprobs.sh dict {counts} theirs")
    run_kaldi_script("utils/validate_dict_dir.pl ours")
    actual, expected = (read_dict_dir(Path(name)) for name in ("ours", "theirs"))
    # The script rounds each step to two decimals. Its factors differ for words that begin sentences.
    assert tuple(actual.sentence_silence_probs) == pytest.approx(tuple(expected.sentence_silence_probs), abs=0.1)
    for entry, expected_entry in zip(*(sorted(dictionary.entries) for dictionary in (actual, expected)), strict=True):
        assert entry[:2] == expected_entry[:2] and entry.probability == pytest.approx(
            expected_entry.probability, rel=1e-4
        )
        assert entry.silence_probs.probability == pytest.approx(expected_entry.silence_probs.probability, abs=0.01)
