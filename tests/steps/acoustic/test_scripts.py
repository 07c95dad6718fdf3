"""Tests of the steps against Kaldi's programs, run with the pipelines that its scripts would build."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest

from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.acoustic.tdnn_scorer import INPUT_OFFSETS, TDNN_FILE
from kaldiwrap.formats.archive import parse_archive
from kaldiwrap.formats.binary import load_matrix
from kaldiwrap.formats.npz import save_arrays
from kaldiwrap.nnet.tdnn import Tdnn
from kaldiwrap.steps import job_archives
from kaldiwrap.steps.training import SAT, rescale_schedule

pytestmark = pytest.mark.usefixtures("in_experiment_copy")


def build_feature_pipeline(directory, data):
    """Return the shell pipeline that Kaldi's scripts would build for the model in `directory`."""
    sources = f"--utt2spk=ark:{data}/utt2spk scp:{data}/cmvn.scp scp:{data}/feats.scp"
    steps = [f"apply-cmvn $(cat {directory}/cmvn_opts) {sources}"]
    if Path(directory, "final.mat").exists():
        steps += [f"splice-feats $(cat {directory}/splice_opts) ark:-", f"transform-feats {directory}/final.mat ark:-"]
    else:
        steps.append(f"add-deltas $(cat {directory}/delta_opts) ark:-")
    if Path(directory, "trans.1").exists():
        steps.append(f"transform-feats --utt2spk=ark:{data}/utt2spk 'ark:cat {directory}/trans.*|' ark:-")
    return " | ".join(f"{step} ark:-" for step in steps)


def edit_lines(path, transform):
    Path(path).write_text("".join(transform(Path(path).read_text().splitlines(keepends=True))))


def test_features_match_kaldi(run_cli, shell):
    before = [shell(f"copy-matrix scp:test/{name}.scp ark:-") for name in ("feats", "cmvn")]
    run_cli("features mfcc --nj 1 test exp/log mfcc")
    assert not Path("test/cmvn.scp").exists()
    run_cli("features cmvn test exp/log mfcc")
    assert [shell(f"copy-matrix scp:test/{name}.scp ark:-") for name in ("feats", "cmvn")] == before
    assert shell("feat-to-len scp:test/feats.scp ark,t:-").split() == Path("test/utt2num_frames").read_bytes().split()


def test_segments_get_features_and_failures_are_listed(run_cli, write_files):
    audio = Path("test/wav.scp").read_text().splitlines()[0].split(maxsplit=1)[1]
    keys = [f"u{number:02}" for number in range(30)]
    segments = [f"{key} {'gone' if key == 'u07' else 'a'} 0.05 0.25" for key in keys]
    write_files(
        "cut",
        {"wav.scp": [f"a {audio}", "gone nowhere.wav"], "segments": segments, "utt2spk": [f"{k} s" for k in keys]},
    )
    run_cli("features mfcc cut")
    assert Path("cut/utt2num_frames").read_text().splitlines() == [f"{k} 20" for k in keys if k != "u07"]
    assert Path("cut/log/left-out_cut.txt").read_text().startswith("u07 is unreadable")


def test_features_at_the_wrong_rate_replace_nothing(run_cli, write_files):
    write_files("conf", {"wide.conf": ["--sample-frequency=16000"]})
    before = Path("test/feats.scp").read_bytes()
    assert "another sample rate" in run_cli("features mfcc --mfcc-config conf/wide.conf test", fails=True)
    assert Path("test/feats.scp").read_bytes() == before


@pytest.mark.parametrize("model", ["tri", "lda", "sat"])
def test_kaldi_reproduces_the_training_likelihood(model, shell):
    """This shows that Kaldi computes the same features and reads the alignments and transforms correctly."""
    program = f"gmm-acc-stats-ali {model}/final.mdl ark:- 'ark:gunzip -c {model}/ali.*.gz|' /dev/null 2>&1"
    messages = shell(f"{build_feature_pipeline(model, 'train')} | {program}").decode()
    assert "Done 480 files, 0 with errors" in messages
    kaldi_likelihood, count = re.search(r"only\) = (\S+) over (\d+)", messages).groups()
    logged_likelihood = re.findall(r"log-likelihood (\S+) per frame", Path(model, "log/train.log").read_text())[-1]
    assert -0.01 < float(kaldi_likelihood) - float(logged_likelihood) < 2  # Logged before the last update.
    assert load_matrix(Path(model, "final.occs")).sum() == int(count)


def test_full_matrix_extends_the_lda_matrix(shell):
    final, full = load_matrix(Path("lda/final.mat")), load_matrix(Path("lda/full.mat"))
    assert (final.shape, full.shape) == ((30, 7 * 12), (7 * 12, 7 * 12))
    spliced = parse_archive(shell(build_feature_pipeline("lda", "train").replace("final.mat", "full.mat")))
    covariance = np.cov(np.concatenate(list(spliced.values())).T)
    np.testing.assert_allclose(covariance[30:], np.eye(84)[30:], atol=0.01)


def test_monophones_leave_graphs_that_kaldi_can_align_with(run_cli, shell):
    run_cli("am train-mono --nj 9 --num_iters 3 --totgauss 100 --boost-silence 1.25 test lang flat")
    assert Path("flat/num_jobs").read_text() == "4\n"  # the speakers
    aligner = "gmm-align-compiled --beam=200 --acoustic-scale=0.1 flat/final.mdl 'ark:gunzip -c flat/fsts.*.gz|'"
    assert len(parse_archive(shell(f"{build_feature_pipeline('flat', 'test')} | {aligner} ark:- ark:-"))) == 120


def test_boosted_silence_takes_more_frames_in_training(run_cli, shell):
    def count_silence_frames(boost):
        options = f"--num-iters 2 --realign-iters 2 --boost-silence {boost}"
        run_cli(f"am train-deltas {options} 60 99 train lang mono out")
        phones = shell("gunzip -c out/ali.1.gz | ali-to-phones --per-frame out/final.mdl ark:- ark,t:-")
        return phones.split().count(Path("lang/phones/optional_silence.int").read_bytes().strip())

    assert count_silence_frames(20) > 1.1 * count_silence_frames(1)


def test_decoding_uses_the_tdnn(run_cli, count_errors):
    gmm, random = GmmHmm.load(Path("sat/final.mdl")).gmm, np.random.default_rng(0)
    shapes = Tdnn.get_weight_shapes(len(INPUT_OFFSETS) * gmm.feature_dim, 16, 1, 16, gmm.num_pdfs)
    tdnn = Tdnn.from_weights([random.normal(0, 4, shape) for shape in shapes], [np.zeros(dim) for _, dim in shapes])
    statistics = {
        "mean": gmm.means.mean(axis=0),
        "deviation": gmm.means.std(axis=0),
        "log_prior": np.zeros(gmm.num_pdfs),
    }
    save_arrays(Path("sat", TDNN_FILE), "time-delay network for speech", tdnn.to_arrays() | statistics)
    run_cli("decode --nj 1 sat/graph test sat/misled")
    assert count_errors("sat/misled") > count_errors("sat/decode") + 30


def test_alignments_are_valid_for_another_feature_dimension(run_cli):
    edit_lines("train/feats.scp", lambda rows: [f"{row.strip()}[:,0:9]\n" for row in rows])
    run_cli("features cmvn train")
    run_cli("am train-lda-mllt --num-iters 1 --cmvn-opts=--norm-vars=true 50 50 train lang mono narrow")
    assert load_matrix(Path("narrow/final.mat")).shape == (40, 90)


def test_alignments_match_kaldi(run_cli):
    run_cli("am align-si --nj 3 --beam 20 --use-graphs true train lang mono ali")
    expected, actual = (dict(job_archives.read_alignments(Path(name))) for name in ("mono", "ali"))
    assert np.mean(np.concatenate(list(expected.values())) == np.concatenate([actual[k] for k in expected])) > 0.999


def test_reused_directory_has_no_stale_model_files(run_cli):
    run_cli("am align-fmllr --nj 3 test lang sat ali")
    assert [speaker for speaker, _ in job_archives.read_transforms(Path("ali"))] == Path(
        "test/utt2spk"
    ).read_text().split()[1::60]
    run_cli("am align-si --nj 2 test lang mono ali")
    assert not {"final.mat", "final.alimdl", "trans.1", "ali.3.gz"} & {path.name for path in Path("ali").iterdir()}


def test_alignment_failures_are_listed_with_reasons(run_cli):
    keys = Path("test/utt2spk").read_text().split()[:6:2]
    edit_lines("test/text", lambda rows: [keys[1] + " SEVEN" * 50 + "\n", *rows[2:]])
    edit_lines("test/feats.scp", lambda rows: rows[:2] + rows[3:])
    run_cli("am align-fmllr test lang sat ali")
    reasons = ["has no line in text", "does not fit its audio", "has no features"]
    for line, key, reason in zip(Path("ali/log/left-out.txt").read_text().splitlines(), keys, reasons, strict=True):
        assert line.startswith(key) and reason in line
    assert len(dict(job_archives.read_alignments(Path("ali")))) == 117


def test_lattices_keep_other_pronunciations_and_supervise_a_chain_model(run_cli, shell):
    run_cli("am align-fmllr-lats --nj 2 --generate-ali-from-lats true test lang sat lats")
    phones = "lattice-align-phones --replace-output-symbols lats/final.mdl 'ark:zcat -f lats/lat.*|' ark:-"
    paths = shell(f"{phones} | lattice-to-nbest --n=20 ark:- ark:- | nbest-to-linear ark:- ark:/dev/null ark,t:-")
    ids = dict(map(str.split, Path("lang/phones.txt").read_text().splitlines()))
    pronunciations = {
        (key.rpartition("-")[0], ids["IH0"] in phone_ids)
        for key, *phone_ids in map(str.split, paths.decode().splitlines())
    }
    assert len(pronunciations) > 120  # Both pronunciations of "seven".
    messages = shell(
        f"{phones} | chain-get-supervision --lattice-input lats/{{tree,final.mdl}} ark:- ark:/dev/null 2>&1"
    )
    assert b"for 120 utterances, errors on 0" in messages
    assert len(dict(job_archives.read_alignments(Path("lats")))) == 120


def test_decoding_is_as_accurate_as_kaldi(run_cli, shell, count_errors):
    run_cli("graph lang mono mono/graph")
    run_cli("decode --nj 1 mono/graph test mono/decode")
    shell(
        "compile-graph --self-loop-scale=0.1 --read-disambig-syms=lang/phones/disambig.int mono/tree "
        "mono/final.mdl lang/L_disambig.fst lang/G.fst HCLG.fst; mkdir kaldi; "
        f"{build_feature_pipeline('mono', 'test')} | gmm-latgen-faster --beam=13 "
        "--acoustic-scale=0.083 --allow-partial mono/final.mdl HCLG.fst ark:- ark:- | gzip >kaldi/lat.1.gz"
    )
    assert abs(count_errors("mono/decode") - count_errors("kaldi")) <= 1
    assert not Path("mono/decode/trans.1").exists()
    assert count_errors("sat/decode") <= 4


def test_transform_dir_and_config_give_the_same_lattices_and_scoring_runs(run_cli, write_files):
    write_files(
        ".", {"decode.config": ["lattice_beam=12 # wide", "nj=2"], "local/score.sh": ["#!/bin/sh", 'echo "$@" >scored']}
    )
    Path("local/score.sh").chmod(0o755)
    run_cli("decode --config decode.config --transform-dir sat/decode --cmd= sat/graph test sat/again")
    for name in ("lat.1.gz", "lat.2.gz"):
        assert gzip.decompress(Path("sat/again", name).read_bytes()) == gzip.decompress(
            Path("sat/decode", name).read_bytes()
        )
    assert Path("scored").read_text() == "test sat/graph sat/again\n"


def test_graph_with_other_scales_and_without_oov(run_cli, shell):
    oov_id = Path("lang/oov.int").read_text().strip()

    def read_word_ids(graph):
        return {row[3] for row in map(str.split, shell(f"fstprint {graph}/HCLG.fst").decode().splitlines()) if row[3:]}

    run_cli("graph --self-loop-scale 1.0 --remove-oov lang sat scaled")
    assert read_word_ids("sat/graph") - read_word_ids("scaled") == {oov_id}
    assert Path("scaled/num_pdfs").read_text() == Path("sat/graph/num_pdfs").read_text()


@pytest.mark.parametrize("kind", ["lm", "const-arpa"])
def test_rescoring_gives_the_new_models_costs(kind, run_cli, write_files, shell):
    words = Path("lang/words.txt").read_text().split()[::2]
    unigrams = [f"{-30 if word == 'NINE' else -1} {word}" for word in words if word[0] != "#" and word != "<eps>"]
    write_files(".", {"new.arpa": ["\\data\\", f"ngram 1={len(unigrams)}", "", "\\1-grams:", *unigrams, "", "\\end\\"]})
    shell(
        "cp -r lang new; "
        "arpa2fst --disambig-symbol='#0' --read-symbol-table=new/words.txt new.arpa new/G.fst; "
        "awk 'NR == FNR {id[$1] = $2; next} /^-/ {$2 = id[$2]} 1' new/words.txt new.arpa | "
        f"arpa-to-const-arpa --bos-symbol={words.index('<s>')} "
        f"--eos-symbol={words.index('</s>')} - new/G.carpa"
    )
    run_cli(f"rescore {kind} lang new test sat/decode sat/rescored")
    run_cli("rescore lm lang lang test sat/decode sat/same")

    def read_graph_costs(directory):
        listing = shell(
            f"gunzip -c {directory}/lat.*.gz | lattice-1best --acoustic-scale=1000 ark:- ark:- | "
            "nbest-to-linear ark:- ark:/dev/null ark,t:best ark,t:-"
        )
        return np.array(listing.split()[1::2], float)

    cost_deltas = read_graph_costs("sat/rescored") - read_graph_costs("sat/decode")
    hypotheses = [row.split()[1:] for row in Path("best").read_text().splitlines()]
    nine, five = (
        cost_deltas[[hypothesis == [str(words.index(word))] for hypothesis in hypotheses]] for word in ("NINE", "FIVE")
    )
    assert np.median(nine) - np.median(five) == pytest.approx(29 * np.log(10), abs=0.01)
    np.testing.assert_allclose(read_graph_costs("sat/same"), read_graph_costs("sat/decode"), atol=0.01)


def test_mismatched_symbol_table_is_rejected_by_every_lattice_reader(run_cli, shell):
    shell("cp -r lang new; sed -i 's/^ONE /TWO@en /; s/^TWO /ONE@es /' new/words.txt")
    run_cli("rescore lm lang lang test sat/decode sat/same")
    for line in (
        "score test new sat/decode",
        "score test new sat/same",
        "rescore lm new new test sat/decode out",
        "rescore language new test sat/decode out",
        "rescore sat/decode/lat.2.gz --words new/words.txt --old lm.arpa --new lm.arpa -o out",
    ):
        assert "is ONE in the lattices, and TWO@en here" in run_cli(line, fails=True)
    assert not Path("out").exists() and not list(Path("sat").glob("*/wer_*"))


def test_language_rescoring_penalises_code_switching(run_cli, write_files, shell):
    write_files(
        "mixed", {"words.txt": ["<eps> 0", "call@en 1", "me@en 2", "mi 3"], "num_jobs": ["1"], "languages": ["mi es"]}
    )
    shell(r"printf 'u \n0 1 1 1,5,1_1\n1 2 2 1.5,5,2\n1 2 3 1,5,3\n2 0.25,0,\n\n' | gzip >mixed/lat.1.gz")
    run_cli("rescore language --word-languages mixed/languages --language-weight 4 mixed test mixed out")
    best = "gunzip -c out/lat.1.gz | lattice-to-nbest --n=3 ark:- ark:- | nbest-to-linear ark:- ark:/dev/null"
    assert shell(f"{best} ark,t:- ark,t:costs").split() == b"u-1 1 2 u-2 1 3".split()
    assert Path("costs").read_text().split() == ["u-1", "2.75", "u-2", "4.25"]
    assert "not of several languages" in run_cli("rescore language mixed test mixed out", fails=True)


def test_state_quality_counts_the_aligned_frames(run_cli):
    states = [json.loads(line) for line in run_cli("am quality sat train --json").splitlines()]
    occupancies = load_matrix(Path("sat/final.occs"))
    assert {state["pdf"]: state["frames"]["en"] for state in states} == {p: n for p, n in enumerate(occupancies) if n}
    assert sum(state["hits"]["en"] for state in states) > 0.9 * occupancies.sum()


@pytest.mark.parametrize(
    ("corruption", "line", "message"),
    [
        ("sed -i 's/^F /PH /' lang/phones.txt", "am align-si test lang sat out", "only the model has F with id"),
        ("sed -i 's/^F /PH /' lang/phones.txt", "am train-sat 9 99 train lang sat out", "has F with id"),
        ("sed -i 's/^F /PH /' lang/phones.txt", "graph lang sat out", "has F with id"),
        ("true", "decode sat/graph test mono/out", "make the graph again"),
        ("true", "decode sat/graph test out", "must lie in the model's directory"),
        ("true", "decode --transform-dir mono sat/graph test sat/out", "has no trans.1"),
        ("rm sat/splice_opts", "am align-si test lang sat out", "or 108 spliced, and the model in"),
        ("echo --left=3 >sat/splice_opts", "am align-si test lang sat out", "did you mean --left-context?"),
        ("echo --left-context=x >sat/splice_opts", "decode sat/graph test sat/out", "a whole number, not 'x'"),
        ("rm test/cmvn.scp", "am align-si test lang sat out", "has no cmvn.scp"),
        ("sort -r -o test/utt2spk test/utt2spk", "am train-mono test lang out", "utt2spk:2: Kaldi needs"),
        ("sed -i 's/ .*/ one/' test/text", "am train-mono test lang out", "check their case"),
        ("truncate -s 999 mono/ali.1.gz", "am train-deltas 9 99 train lang mono out", "ali.1.gz: cannot be read"),
        ("echo 2 >mono/num_jobs", "am train-deltas 9 99 train lang mono out", "has no ali.2.gz"),
        ("true", "am train-deltas 9 99 test lang mono out", "has no alignment of any utterance"),
        ("sed -i '1s/$/[0:9]/' train/feats.scp", "am train-deltas 9 99 train lang mono out", "which has 10;"),
        ("true", "am train-deltas 9 99 train lang mono mono", "is inside, the input"),
        ("cp -r lang new; sed -i s/ONE/WON/ new/words.txt", "rescore lm lang new test sat/decode out", "give ONE"),
    ],
)
def test_mismatched_input_is_reported(corruption, line, message, run_cli, shell):
    shell(corruption)
    assert message in run_cli(line, fails=True)
    assert not [*Path().glob("out/num_jobs"), *Path().glob("*/out/num_jobs")]


def test_schedule_is_rescaled_to_the_number_of_passes():
    step = rescale_schedule(SAT, 8, realign=(2, 20), gaussians=50, beam=None)
    assert (step.realign, step.fmllr, step.growth_passes, step.gaussians, step.beam) == ((2,), (2, 3, 6), 5, 50, 10)
