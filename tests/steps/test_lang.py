import gzip
import math
import random
import re
from pathlib import Path

import pytest

from kaldiwrap import lm
from kaldiwrap.formats.kaldi_text import read_rows, read_symbols
from kaldiwrap.lang.dict_dir import read_dict_dir
from kaldiwrap.lang.format_lm import write_const_arpa
from kaldiwrap.runtime.process import build_command, encode_text_archive, run_pipeline

WORDS = [("<UNK>", "SPN"), ("!SIL", "SIL"), ("KNOW", "n o"), ("NO", "n o"), ("NO", "n"), ("ÑOÑO", "ɲ o ɲ o")]
PHONES = {
    "silence_phones.txt": ["SIL", "SPN"],
    "nonsilence_phones.txt": ["n ɲ", "o"],
    "optional_silence.txt": ["SIL"],
    "extra_questions.txt": ["n o"],
}
PLAIN = {"lexicon.txt": [f"{word} {phones}" for word, phones in WORDS]}
WEIGHTED = {"lexiconp.txt": [f"{word} {1 - index / 8} {phones}" for index, (word, phones) in enumerate(WORDS)]}
SILPROB = WEIGHTED | {
    "lexiconp_silprob.txt": [
        f"{word} {1 - index / 8} 0.{index + 1} 1.{index} 0.{9 - index} {phones}"
        for index, (word, phones) in enumerate(WORDS)
    ],
    "silprob.txt": ["<s> 0.8", "</s>_s 1.7", "</s>_n 0.3", "overall 0.4"],
}
ARPA = [
    *["\\data\\", "ngram 1=5", "ngram 2=2", "", "\\1-grams:"],
    *["-0.6 </s>", "-99 <s> -0.3", "-0.6 KNOW -0.2", "-0.6 NO", "-0.6 <UNK>", "", "\\2-grams:"],
    *["-0.2 <s> KNOW", "-0.3 KNOW NO", "", "\\end\\"],
]


def require_equivalent(first, second):
    for pair in ((first, second), (second, first)):
        run_pipeline(build_command("fstequivalent", "--random", "--npath=100", "--delta=0.001", *pair))


@pytest.mark.parametrize(
    ("lexicon", "options"),
    [
        (PLAIN, "--sil-prob 0 --share-silence-phones true --num-sil-states 1 --num_nonsil_states 2"),
        (WEIGHTED, "--position-dependent-phones false --sil-prob 0.3 --extra-word-disambig-syms marks"),
        (SILPROB, ""),
    ],
)
def test_every_file_matches_prepare_lang(lexicon, options, run_kaldi_script, run_cli, write_files, read_files):
    write_files("dict", PHONES | lexicon), write_files(".", {"marks": ["#name"]})
    before = read_files("dict")
    run_cli(f"lang prepare {options} dict <UNK> tmp ours")
    assert read_files("dict") == before
    run_kaldi_script(f"utils/prepare_lang.sh {options} dict '<UNK>' tmp theirs")
    names = [
        {path.relative_to(directory) for path in Path(directory).glob("**/[!.]*.*")} for directory in ("ours", "theirs")
    ]
    assert names[0] == names[1]
    for name in (*names[1], Path("topo")):
        if name.suffix == ".fst":
            require_equivalent("ours" / name, "theirs" / name)
        else:
            assert sorted(read_rows("ours" / name)) == sorted(read_rows("theirs" / name)), name
    assert "is valid" in run_cli("lang validate theirs")


def test_validate_lang_accepts_a_models_lang_directory(run_kaldi_script, run_cli, model):
    assert "--> SUCCESS [validating lang directory" in run_kaldi_script(f"utils/validate_lang.pl {model / 'lang'}")
    assert "is valid" in run_cli("lang validate", model / "lang")


def test_a_phone_table_keeps_its_numbers_and_its_other_phones(run_cli, write_files):
    write_files(
        "old",
        PHONES | PLAIN | {"silence_phones.txt": ["SPN", "NSN", "SIL"], "nonsilence_phones.txt": ["o", "x", "ɲ", "n"]},
    )
    write_files("new", PHONES | PLAIN)
    (
        run_cli("lang prepare old <UNK> first"),
        run_cli("lang prepare --phone-symbol-table first/phones.txt new <UNK> second"),
    )
    assert read_rows(Path("second/phones.txt")) == read_rows(Path("first/phones.txt"))
    assert ["NSN"] in read_rows(Path("second/phones/silence.txt")) and "is valid" in run_cli("lang validate second")
    run_cli("lang prepare new <UNK> small")
    message = run_cli("lang prepare --phone-symbol-table small/phones.txt old <UNK> third", fails=True)
    assert "lacks the dictionary's phone NSN" in message and not Path("third").exists()


def test_lexicon_with_comments_variants_and_utf16_equals_the_clean_one(write_files):
    write_files("clean", PHONES | PLAIN), write_files("raw", PHONES)
    rows = [";;; a comment", *PLAIN["lexicon.txt"][:4], "NO(2)\tn # short", "", "KNOW  n o", PLAIN["lexicon.txt"][5]]
    Path("raw/lexicon.txt").write_bytes("\r\n".join(rows).encode("utf-16"))
    assert read_dict_dir(Path("raw")) == read_dict_dir(Path("clean"))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"lexicon.txt": ["<UNK> SPN", "NO n z"]}, "lexicon.txt:2: the phone 'z'"),
        ({"lexicon.txt": WEIGHTED["lexiconp.txt"]}, "probabilities belong in lexiconp.txt"),
        ({"lexicon.txt": ["<s> SIL"]}, "lexicon.txt:1: <s> is one of Kaldi's own"),
        ({"lexicon.txt": ["<unk> SPN"]}, "did you mean <unk>?"),
        ({"lexiconp.txt": ["<UNK> 1.5 SPN"]}, "lexiconp.txt:1: '1.5' is not a probability"),
        (WEIGHTED | {"lexicon.txt": [*PLAIN["lexicon.txt"], "ON o n"]}, "has 'ON o n' and lexiconp.txt does not"),
        (PLAIN | {"nonsilence_phones.txt": ["n ɲ o", "SIL"]}, "SIL is already at silence_phones.txt:1"),
    ],
)
def test_a_bad_dict_directory_is_rejected_with_file_and_line(files, message, run_cli, write_files):
    write_files("dict", PHONES | files)
    assert message in run_cli("lang prepare dict <UNK> lang", fails=True)


@pytest.fixture
def lang(run_cli, write_files):
    write_files("dict", PHONES | PLAIN), write_files(".", {"lm.arpa": ARPA})
    run_cli("lang prepare dict <UNK> lang"), run_cli("lang format-lm lang lm.arpa dict/lexicon.txt test")


def test_g_fst_matches_arpa2fst_and_g_carpa_scores_equally(lang, run_cli):
    run_pipeline(
        build_command("arpa2fst", "lm.arpa", "G.fst", disambig_symbol="#0", read_symbol_table="lang/words.txt")
    )
    require_equivalent("test/G.fst", "G.fst")
    Path("lm.gz").write_bytes(gzip.compress(Path("lm.arpa").read_bytes()))
    run_cli("lang const-arpa lm.gz test big")
    ids = read_symbols(Path("lang/words.txt"))
    costs = run_pipeline(
        build_command("lattice-lmrescore-const-arpa", "ark:-", "big/G.carpa", "ark:-"),
        build_command("nbest-to-linear", "ark:-", "ark:/dev/null", "ark:/dev/null", "ark,t:-"),
        stdin=encode_text_archive([["u"], [0, 1, ids["KNOW"], "0,0,"], [1, 2, ids["NO"], "0,0,"], [2, "0,0,"], []]),
    )
    assert float(costs.split()[1]) == pytest.approx((0.2 + 0.3 + 0.6) * math.log(10), abs=1e-4)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_g_carpa_is_byte_identical_to_kaldi(order):
    rng = random.Random(order)
    model = lm.estimate([rng.choices("abcdefg", k=rng.randint(1, 6)) for _ in range(60)], order=order)
    lm.write_arpa(model, Path("words.arpa"))
    ids = dict(zip(model.symbols, rng.sample(range(1, 30), len(model.symbols)), strict=True))
    numbered = re.sub(r"(?<=[\t ])\S+", lambda x: str(ids.get(x[0], x[0])), Path("words.arpa").read_text())
    Path("numbers.arpa").write_text(numbered)
    symbols = {"bos_symbol": ids["<s>"], "eos_symbol": ids["</s>"], "unk_symbol": ids["a"]}
    run_pipeline(build_command("arpa-to-const-arpa", "numbers.arpa", "theirs", **symbols))
    write_const_arpa(lm.read_model(Path("words.arpa")), ids, ids["a"], Path("ours"))
    assert Path("ours").read_bytes() == Path("theirs").read_bytes()


def test_dropped_words_are_counted_and_case_is_folded(lang, run_cli, write_files, caplog):
    write_files(
        ".", {"lower.arpa": [line.lower() for line in ARPA], "more.arpa": [x.replace("KNOW", "NEW") for x in ARPA]}
    )
    run_cli("lang format-lm lang lower.arpa lower")
    require_equivalent("lower/G.fst", "test/G.fst")
    with caplog.at_level("INFO", "kaldiwrap"):
        run_cli("lang format-lm lang more.arpa lang")
    assert "1 of 3 words (such as NEW) and 3 of 7 n-grams" in caplog.text and Path("lang/G.fst").exists()


def test_g_fst_is_removed_when_words_change(lang, run_cli, write_files):
    run_cli("lang prepare --sil-prob 0.2 dict <UNK> test"), run_cli("lang const-arpa lm.arpa lang test")
    old = Path("test/G.fst").read_bytes()
    write_files("dict", {"lexicon.txt": [*PLAIN["lexicon.txt"], "A o"]})
    run_cli("lang prepare dict <UNK> test")
    assert not Path("test/G.fst").exists()
    Path("test/G.fst").write_bytes(old)
    assert "rebuild G" in run_cli("lang validate test", fails=True)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("words.txt", lambda old: old + b"EXTRA 99\n", "no pronunciation for 1 words of words.txt, such as EXTRA"),
        ("words.txt", lambda old: old + b"NO 99\n", "words.txt:10: NO or its id 99"),
        ("phones/sets.txt", lambda old: old.replace(b"n_B ", b""), "sets.int:3: does not match sets.txt"),
        ("topo", lambda old: old.replace(b"\n11 ", b"\n"), "topo: has the phone n_B 0 times"),
        ("L.fst", lambda old: old[:99], "L.fst: is not a valid FST"),
        ("L_disambig.fst", lambda _: Path("test/L.fst").read_bytes(), "has no #0 self-loop"),
    ],
)
def test_validator_reports_each_corruption(name, change, message, lang, run_cli):
    Path("test", name).write_bytes(change(Path("test", name).read_bytes()))
    assert message in run_cli("lang validate test", fails=True)
