import shutil
import subprocess
from pathlib import Path

import pytest

from kaldiwrap.engine import kaldi

LEXICON = """<UNK> SPN|[NOISE] NSN|ZERO Z IH1 R OW0|ZERO Z IY1 R OW0
ONE W AH1 N|TWO T UW1|THREE TH R IY1|FOUR F AO1 R
FIVE F AY1 V|SIX S IH1 K S|SEVEN S EH1 V AH0 N|SEVEN S EH1 V IH0 N|EIGHT EY1 T|NINE N AY1 N"""
CONFIG = "--sample-frequency=8000  # telephone\n--num-ceps=12\n--window_type=hamming\n--snip-edges=false\n"
# As unlike kaldiwrap's defaults as possible: energy, variance normalisation, a wide delta window, no word positions,
# one silence state, stress marks, capitals, a noise word, compressed features and alignments as text.
MONOPHONES = """
for part in train test; do
  tr a-z A-Z <$part/text | cut -d ' ' -f 2- | paste -d ' ' <(cut -d ' ' -f 1 $part/text) - >text
  mv text $part
  compute-mfcc-feats --config=conf/mfcc.conf scp:$part/wav.scp ark:- |
    copy-feats --compress ark:- ark,scp:$PWD/$part.ark,$part/feats.scp
  compute-cmvn-stats --spk2utt=ark:$part/spk2utt scp:$part/feats.scp ark,scp:$PWD/$part.cmvn,$part/cmvn.scp
done
mkdir mono; cp lang/phones.txt mono; echo 1 >mono/num_jobs
echo --norm-vars=true >mono/cmvn_opts; echo --delta-window=3 >mono/delta_opts
apply-cmvn --norm-vars=true --utt2spk=ark:train/utt2spk scp:train/cmvn.scp scp:train/feats.scp ark:- |
  add-deltas --delta-window=3 ark:- ark:frames
gmm-init-mono --train-feats=ark:frames lang/topo 36 mono/final.mdl mono/tree
awk 'NR == FNR {id[$1] = $2; next} {print $1, id[$2]}' lang/words.txt train/text |
  compile-train-graphs mono/tree mono/final.mdl lang/L.fst ark:- ark:graphs
align-equal-compiled ark:graphs ark:frames ark:aligned
for size in 100 150 200 250 300 300; do
  gmm-acc-stats-ali mono/final.mdl ark:frames ark:aligned - |
    gmm-est --mix-up=$size mono/final.mdl - mono/final.mdl
  gmm-align-compiled --acoustic-scale=0.1 --self-loop-scale=0.1 --beam=20 \
    mono/final.mdl ark:graphs ark:frames ark,t:aligned
done
gzip <aligned >mono/ali.1.gz
sed 's/<unk>/<UNK>/g' lm.arpa |
  arpa2fst --disambig-symbol='#0' --read-symbol-table=lang/words.txt - lang/G.fst
"""


def run_kaldi(script, directory="."):
    result = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], env=kaldi.environment(), cwd=directory, capture_output=True
    )
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


@pytest.fixture(scope="session")
def shell():
    """Return a function that runs a script of Kaldi programs and returns its output."""
    return run_kaldi


@pytest.fixture(scope="session")
def kaldi_experiment(digits, kaldiwrap, build_once):
    """Build `train`, `test`, `lang`, `conf` and `mono` with Kaldi, then `tri`, `lda` and `sat` with kaldiwrap."""

    def build_experiment(directory):
        entries = [entry.split() for entry in LEXICON.replace("\n", "|").split("|")]
        words = sorted({word for word, *_ in entries})
        files = {
            "conf/mfcc.conf": [CONFIG],
            "dict/lexiconp.txt": [
                f"{word} {0.25 if 'IH0' in phones else 1} {' '.join(phones)}" for word, *phones in entries
            ],
            "dict/nonsilence_phones.txt": sorted({phone for _, *phones in entries[2:] for phone in phones}),
            "dict/silence_phones.txt": ["sil", "SPN", "NSN"],
            "dict/optional_silence.txt": ["sil"],
            "sentences": [*words, *words[1:-1] * 3, "ONE TWO THREE", "ONE TWO FOUR", "SIX TWO THREE"],
        }
        for name, lines in files.items():
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_text("".join(f"{line}\n" for line in lines))
        for part in ("train", "test"):
            kaldiwrap("data", "import", "--sample-rate", 8000, digits / f"{part}.tsv", directory / part)
        for line in (
            "lang prepare --position-dependent-phones false --num-sil-states 1 dict <UNK> lang",
            "lm train sentences --smoothing witten-bell -o lm.arpa",
        ):
            kaldiwrap(*line.split(), cwd=directory)
        run_kaldi(MONOPHONES, directory)
        for line in (
            "am train-deltas --num-iters 3 100 300 train lang mono tri",
            "am train-lda-mllt --num-iters 4 --dim 30 --splice-opts=--left-context=2 100 300 train lang tri lda",
            "am train-sat --num-iters 4 100 400 train lang lda sat",
            "graph lang sat sat/graph",
            "decode --nj 2 --lattice-beam 12 sat/graph test sat/decode",
        ):
            kaldiwrap(*line.split(), cwd=directory)

    return build_once("kaldi-experiment", build_experiment)


@pytest.fixture
def in_experiment_copy(kaldi_experiment, recipe_directory):
    """Copy the experiment, without its feature archives, to the working directory."""
    shutil.copytree(
        kaldi_experiment, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("audio", "*.ark", "frames")
    )


@pytest.fixture
def count_errors():
    """Return a function that counts a decode directory's errors on the 120 test digits."""

    def count_decode_errors(directory):
        words = dict(reversed(line.split()) for line in Path("lang/words.txt").read_text().splitlines())
        best_paths = run_kaldi(
            f"gunzip -c {directory}/lat.*.gz | lattice-best-path --acoustic-scale=0.08 ark:- ark,t:-"
        )
        hypotheses = {
            " ".join([key, *map(words.get, ids)]) for key, *ids in map(str.split, best_paths.decode().splitlines())
        }
        return len(set(Path("test/text").read_text().splitlines()) - hypotheses)

    return count_decode_errors
