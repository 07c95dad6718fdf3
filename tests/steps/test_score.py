import gzip
from pathlib import Path

import pytest

from kaldiwrap.formats.kaldi_text import read_symbols
from kaldiwrap.steps.lattice_symbols import record_symbol_table

WORDS = ["<eps>", "a@en", "b@en", "c@en", "a_b@en"]


def write_lattices(directory, lattices):
    """Write `lattices`, each a list of paths: (word ids, graph cost, acoustic cost)."""
    text = ""
    for key, paths in lattices.items():
        text += f"{key}\n"
        for index, (words, graph, acoustic) in enumerate(paths):
            states = [0, *range(10 * index + 1, 10 * index + 1 + len(words))]
            text += "".join(f"{states[n]} {states[n + 1]} {word} 0,0,\n" for n, word in enumerate(words))
            text += f"{states[-1]} {graph},{acoustic},1\n"
        text += "\n"
    Path(directory).mkdir(exist_ok=True)
    Path(directory, "lat.1.gz").write_bytes(gzip.compress(text.encode()))
    Path(directory, "num_jobs").write_text("1\n")


@pytest.fixture(autouse=True)
def decode_inputs(recipe_directory, write_files):
    write_files("graph", {"words.txt": [f"{word} {number}" for number, word in enumerate(WORDS)]})
    write_files("data", {"text": ["u1 a", "u2 a b c", "u3 c c"], "utt2spk": ["u1 s", "u2 s", "u3 t"]})
    # The correct word of u1 wins for LM weights of 12 and above.
    write_lattices("dev", {"u1": [([1], 0, 11.5), ([2], 1, 0)], "u2": [([4, 3], 0, 0)]})


def test_the_best_weight_with_a_missing_lattice_as_deletions(run_cli, read_files):
    Path("dev/lat.2.gz").write_bytes(b"left over from an earlier run")
    assert run_cli("score --cmd run.pl data graph dev") == "%WER 33.33 [ 2 / 6, 0 ins, 2 del, 0 sub ] dev/wer_12_0.0\n"
    assert Path("dev/wer_11_0.5").read_text().splitlines() == [
        "%WER 50.00 [ 3 / 6, 0 ins, 2 del, 1 sub ]",
        "%SER 66.67 [ 2 / 3 ]",
        "Scored 3 sentences, 1 not present in hyp.",
    ]
    details = read_files("dev/scoring_kaldi/wer_details")
    assert details["per_utt"][-3:] == [["u3", "hyp", "***", "***"], ["u3", "op", "D", "D"], ["u3", "#csid", *"0002"]]
    assert "4 / 6" in run_cli("score --split-compounds false data graph dev")


def test_weights_from_a_development_set_remove_stale_scores(run_cli):
    write_lattices("test", {"u1": [([1], 1, 0), ([2], 0, 9.5)], "u2": [([1, 2, 3], 0, 0)], "u3": [([3, 3], 0, 0)]})
    assert "score it first" in run_cli("score --weights-from dev data graph test", fails=True)
    assert "%WER 0.00" in run_cli("score data graph test")
    run_cli("score data graph dev")
    assert "%WER 16.67" in run_cli("score --weights-from dev data graph test")
    assert [path.name for path in Path("test").glob("wer_*")] == ["wer_12_0.0"]


def test_case_filters_and_wrong_inputs(run_cli, write_files):
    write_files("data", {"text": ["u1 A [noise]", "u2 A B C"]})
    write_files("local", {"wer_output_filter": ["#!/bin/sh", r"sed 's/\[noise\]//'"]})
    Path("local/wer_output_filter").chmod(0o755)
    assert "%WER 0.00 [ 0 / 4" in run_cli("score --min_lmwt 12 --max-lmwt 12 data graph dev")
    write_files("graph", {"words.txt": ["<eps> 0", "a 1"]})
    assert "give the graph that made them" in run_cli("score data graph dev", fails=True)
    write_files("dev", {"num_jobs": ["2"]})
    assert "has no lat.2.gz" in run_cli("score data graph dev", fails=True)


def test_kaldi_decoder_log_detects_a_mismatched_symbol_table(run_cli, write_files):
    write_files("dev", {"log/decode.1.log": ["# gmm-latgen-faster", "u1 b@en ", "LOG (done)", "", "u2 a_b@en c@en "]})
    write_files("upper", {"words.txt": ["<eps> 0", "A 1", "B 2", "C 3", "A_B 4"]})
    write_files("other", {"words.txt": ["<eps> 0", "c 1", "a_b 2", "a 3", "b 4"]})
    assert "2 / 6" in run_cli("score data graph dev") and "2 / 6" in run_cli("score data upper dev")
    assert "lack 3 of 3 words" in run_cli("score data other dev", fails=True)


def test_recorded_symbol_table_applies_only_to_its_lattices(run_cli, write_files):
    write_files("old", {"words.txt": ["<eps> 0", "a 1", "b 2", "c 3", "a_b 4", "#0 5"]})
    write_files("more", {"words.txt": ["<eps> 0", "a 1", "b 2", "c 3", "a_b 4", "d 5", "#0 6"]})
    write_files("other", {"words.txt": ["<eps> 0", "a 1", "c 2", "b 3", "a_b 4"]})
    record_symbol_table(Path("dev"), read_symbols(Path("old/words.txt")))
    assert "2 / 6" in run_cli("score data more dev")
    assert "word 2 is b in the lattices, and c here" in run_cli("score data other dev", fails=True)
    write_lattices("dev", {"u1": [([1], 0, 0)], "u2": [([1, 3, 2], 0, 0)], "u3": [([2, 2], 0, 0)]})
    assert "%WER 0.00" in run_cli("score data other dev")


@pytest.mark.parametrize("mbr", ["false", "true"])
def test_score_files_match_kaldi(mbr, recipe, run_kaldi_script, run_cli, read_files):
    for name in ("ours", "theirs"):
        run_kaldi_script(f"mkdir {name}; cp {recipe}/exp/tri3/decode_test/{{lat.*,num_jobs}} {name}")
    options = f"--decode_mbr {mbr} --min_lmwt 1 --max_lmwt 2 --word_ins_penalty -9,0.5"
    options += f" {recipe}/data/test {recipe}/exp/tri3/graph"
    run_kaldi_script(f"steps/scoring/score_kaldi_wer.sh {options} theirs")
    line = run_cli(f"score {options} ours")
    assert run_kaldi_script("grep WER ours/wer_* | utils/best_wer.sh") == line
    for path in Path("theirs").glob("wer_*"):
        assert Path("ours", path.name).read_text().splitlines() == path.read_text().splitlines()[1:]
    for name in ("penalty_-9", "penalty_0.5", "wer_details"):
        actual, expected = (read_files(f"{source}/scoring_kaldi/{name}") for source in ("ours", "theirs"))
        assert actual.keys() == expected.keys()
        assert all(
            sorted(actual[file_name]) == sorted(expected[file_name]) for file_name in actual.keys() - {"wer_bootci"}
        )
