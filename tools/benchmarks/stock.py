"""kaldiwrap against Kaldi's own scripts, on a recipe's data, lexicon and language model.

    python tools/benchmarks/stock.py KALDI_CHECKOUT egs/an4/recipe.toml SCRATCH --leaves 1800 --gaussians 9000

Both sides start from the audio with nothing cached, and end with a decoding graph. kaldiwrap's time also
covers its pronunciations, language model and tuning, which Kaldi's scripts are given or do on the test set.
"""

import argparse
import dataclasses
import json
import shutil
from pathlib import Path

from measuring import KALDIWRAP, Cost, measure

from kaldiwrap import lm
from kaldiwrap.corpus import read_corpus, spoken_words, write_data_dir
from kaldiwrap.decoding.lattice_decoder import DecoderOptions
from kaldiwrap.engine import kaldi
from kaldiwrap.formats.kaldi_text import read_rows, write_rows
from kaldiwrap.lang.from_lexicon import get_word_symbols
from kaldiwrap.lexicon import Lexicon
from kaldiwrap.model.language_model import SavedLm
from kaldiwrap.model.manifest import Manifest
from kaldiwrap.recipe.runner.recipe_file import Recipe
from kaldiwrap.runtime.jobs import get_job_count
from kaldiwrap.scoring.tables import format_markdown_table, format_with_interval
from kaldiwrap.scoring.wer import ErrorRate, count_errors
from kaldiwrap.text.tokens import Word

# Row names, which are keys of the stored results.
OURS = "kaldiwrap"
ACCURATE = "`--preset accurate`"
GMM = "`--preset gmm`"
ROW_OF_PRESET = {"default": OURS, "accurate": ACCURATE, "gmm": GMM}
SAME_BEAM = f"{GMM}, at the stock beam"
KALDI_TRAINING = "Stock scripts, training"
KALDI = "Stock scripts"
TUNED = "Stock scripts, beam tuned"
KALDI_BEAMS = DecoderOptions(beam=13, max_active=7000, lattice_beam=6, min_active=200, acoustic_scale=1 / 12)
# The beam and max-active of the final pass and of the first pass. decode_fmllr.sh's defaults come first.
BEAM_SETTINGS = [
    (13, 7000, 10, 2000),
    (12, 5000, 10, 2000),
    (11, 3000, 9, 1000),
    (10, 2000, 8, 1000),
    (9, 1500, 8, 1000),
    (8, 1000, 7, 500),
]
PREPARE = """
utils/prepare_lang.sh dict '<unk>' lang-scratch lang
arpa2fst --disambig-symbol='#0' --read-symbol-table=lang/words.txt lm.arpa lang/G.fst
steps/make_mfcc.sh --nj $nj train
steps/compute_cmvn_stats.sh train
"""
TRAIN = """
mono=train
if ((shortest)); then utils/subset_data_dir.sh --shortest train $shortest short; mono=short; fi
steps/train_mono.sh --nj $nj $mono lang mono
steps/align_si.sh --nj $nj train lang mono mono-ali
steps/train_deltas.sh $leaves $gaussians train lang mono-ali deltas
steps/align_si.sh --nj $nj train lang deltas deltas-ali
steps/train_lda_mllt.sh $leaves $gaussians train lang deltas-ali lda
steps/align_si.sh --nj $nj train lang lda lda-ali
steps/train_sat.sh $leaves $gaussians train lang lda-ali sat
"""
GRAPH = "utils/mkgraph.sh lang sat sat/graph"
DECODE = """
steps/make_mfcc.sh --nj $nj test
steps/compute_cmvn_stats.sh test
steps/decode_fmllr.sh --nj $nj --skip-scoring true --beam $beam --max-active $active \\
  --first-beam $first_beam --first-max-active $first_active sat/graph test $decode
"""
SWEEP = """
for weight in $(seq 7 17); do for penalty in 0.0 0.5 1.0; do
  lattice-scale --inv-acoustic-scale=$weight "ark:gunzip -c $decode/lat.*.gz|" ark:- |
    lattice-add-penalty --word-ins-penalty=$penalty ark:- ark:- | lattice-best-path ark:- ark,t:- |
    utils/int2sym.pl -f 2- lang/words.txt >$decode/$weight-$penalty.hyp
done; done
"""


def load_first_system(recipe):
    """Return the inputs of the first system of `recipe`, and its first test."""
    loaded = Recipe.load(recipe)
    return next(iter(loaded.systems.values())).inputs, next(iter(loaded.tests.values()))


def reset_directory(directory):
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    return directory


def train_and_test(recipe, directory, preset="default"):
    """Train `directory`/model and test it. The row has the costs of `train` and `decode`, and the WER."""
    inputs, test = load_first_system(recipe)
    flags = {
        "--lexicon": inputs.lexicons,
        "--words": inputs.words,
        "--lm": filter(None, [inputs.lm]),
        "--lm-text": inputs.lm_text,
        "--dev": inputs.dev,
        "--language": filter(None, [inputs.language]),
        "--weight": inputs.weights,
        "--acoustic-only": inputs.acoustic_only,
        "--preset": [preset],
    }
    options = [part for flag, values in flags.items() for value in values for part in (flag, value)]
    training = measure([*KALDIWRAP, "train", *inputs.corpora, "-o", "model", *options], reset_directory(directory))
    return {"train": training, **measure_decoding(directory / "model", test)}


def evaluate_wer(model, test, *options):
    score, options = model.with_name("score.json"), options if test.speakers else ["--one-by-one"]
    measure([*KALDIWRAP, "evaluate", model, *_get_test_arguments(test), "--json", *options], output=score)
    values = json.loads(score.read_bytes())
    return {"wer": values["wer"], "interval": values["interval"], "language": values["language_accuracy"]}


def measure_decoding(model, test):
    decoding = measure([*KALDIWRAP, "transcribe", model, *_get_test_arguments(test)])
    return {"decode": decoding, "beam": Manifest.load(model).beams.beam, **evaluate_wer(model, test)}


def _get_test_arguments(test):
    phrase_options = ["--phrases", test.phrases, "--reject" if test.reject else "--no-reject"]
    return [*test.corpora, *(phrase_options if test.phrases else [])]


def compare_decoding(recipe, model, directory):
    """Return the rows of the Kaldi model in `directory`, and of the GMM `model` with the same decoder options."""
    rows, (_, test) = decode_kaldi_recipe(directory), load_first_system(recipe)
    copy = shutil.copytree(model, directory / "same-beam", dirs_exist_ok=True)
    dataclasses.replace(Manifest.load(copy), beams=KALDI_BEAMS).save(copy)
    return {SAME_BEAM: measure_decoding(copy, test), **rows}


def write_recipe_directory(checkout, inputs, test, model, directory):
    """Write a Kaldi recipe directory, with the lexicon of `model` and a trigram of the same text."""
    for name in ("steps", "utils"):
        (directory / name).symlink_to(checkout / "egs/wsj/s5" / name)
    (directory / "path.sh").write_text("export PATH=$PWD/utils:$PATH\n")
    manifest, lexicon = Manifest.load(model), Lexicon.load(model / "lexicon.tsv")
    rate, symbols = manifest.front_end.sample_rate, get_word_symbols(lexicon)
    for name in ("conf", "dict"):
        (directory / name).mkdir()
    write_rows(directory / "conf/mfcc.conf", [["--use-energy=false"], [f"--sample-frequency={rate}"]])
    entries = [
        [symbols[word.token], variant.probability, *variant.phones]
        for word, variants in lexicon.entries.items()
        for variant in variants
    ]
    write_rows(directory / "dict/lexiconp.txt", [["<unk>", 1.0, "SPN"], *entries])
    write_rows(directory / "dict/nonsilence_phones.txt", ([phone] for phone in manifest.phones))
    write_rows(directory / "dict/silence_phones.txt", [["SIL"], ["SPN"]])
    write_rows(directory / "dict/optional_silence.txt", [["SIL"]])
    for name, corpora in {"test": test.corpora, "train": inputs.corpora}.items():
        speech, _ = spoken_words(read_corpus(corpora, inputs.language))
        texts = [" ".join(symbols.get(word.token, word.spelling) for word in words) for _, words in speech]
        utterances = [dataclasses.replace(item.utterance, text=text) for item, text in zip(speech, texts, strict=True)]
        write_data_dir(utterances, directory / name, rate)
    if inputs.lm or inputs.lm_text:
        (full,) = SavedLm.load(model).models.values()
        ngrams = lm.prune(full, size=1_000_000).renamed(symbols.get)
    else:
        ngrams = lm.estimate([text.split() for text in texts], vocabulary=set(symbols.values()) - {"<unk>"})
    lm.write_arpa(ngrams, directory / "lm.arpa")


def run_script(directory, script, **variables):
    environment = kaldi.environment() | {name: str(value) for name, value in variables.items()}
    return measure(["bash", "-ec", script], directory, environment)


def train_kaldi_recipe(checkout, recipe, model, directory, leaves, gaussians, shortest=0):
    """Return the cost of training with Kaldi's scripts, using the lexicon of `model`."""
    write_recipe_directory(checkout, *load_first_system(recipe), model, reset_directory(directory))
    sizes = {"nj": get_job_count(), "leaves": leaves, "gaussians": gaussians, "shortest": shortest}
    return Cost.sum_sequential([run_script(directory, script, **sizes) for script in (PREPARE, TRAIN, GRAPH)])


def decode_kaldi_recipe(directory):
    """Narrow the beam until WER rises by a point. The tuned row is the fastest that does not raise WER."""
    results = []
    for setting in BEAM_SETTINGS:
        search = dict(zip(("beam", "active", "first_beam", "first_active"), setting, strict=True))
        lattices = directory / f"sat/decode-{search['beam']}"
        decoding = run_script(directory, DECODE, decode=lattices.relative_to(directory), nj=get_job_count(), **search)
        run_script(directory, SWEEP, decode=lattices.relative_to(directory))
        best = _find_best_error_rate(directory / "test/text", lattices.glob("*.hyp"))
        results.append({"decode": decoding, "beam": search["beam"], "wer": best.wer, "interval": best.interval})
        if best.wer > results[0]["wer"] + 1:
            break
    default, *narrower = results
    tuned = min(
        (result for result in results if result["wer"] <= default["wer"]), key=lambda result: result["decode"].wall
    )
    others = {f"Stock scripts, beam {result['beam']}": result for result in narrower}
    return {KALDI: default, TUNED: tuned, **others}


def _find_best_error_rate(text, hypothesis_files):
    def read_spellings(path):
        return {
            key: [Word.from_token(word).spelling for word in words if word != "<unk>"]
            for key, *words in read_rows(path)
        }

    references = read_spellings(text)
    rates = [
        ErrorRate.from_counts([count_errors(words, hypotheses.get(key, [])) for key, words in references.items()])
        for hypotheses in map(read_spellings, sorted(hypothesis_files))
    ]
    return min(rates, key=lambda rate: rate.wer)


def format_table(rows):
    def format_cost(values):
        cost = values and Cost(*values)
        return [f"{cost.wall:.1f}", f"{cost.cpu:.1f}", f"{cost.total_megabytes:.0f}"] if cost else [""] * 3

    def format_cells(name, row):
        errors = format_with_interval(row["wer"], row["interval"]) if "wer" in row else ""
        return [name, *format_cost(row.get("train")), *format_cost(row.get("decode")), row.get("beam", ""), errors]

    header = ["", "Train, s", "CPU, s", "MB", "Decode, s", "CPU, s", "MB", "Beam", "WER, %"]
    return format_markdown_table(header, map(format_cells, rows, rows.values(), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("checkout", "recipe", "scratch"):
        parser.add_argument(name, type=lambda text: Path(text).absolute())
    parser.add_argument("--leaves", type=int, default=2000)
    parser.add_argument("--gaussians", type=int, default=10000)
    parser.add_argument("--shortest", type=int, default=0, help="train Kaldi's monophones on this many utterances")
    parser.add_argument("--only-ours", action="store_true")
    options = parser.parse_args()
    rows = {
        name: train_and_test(options.recipe, options.scratch / preset, preset) for preset, name in ROW_OF_PRESET.items()
    }
    if not options.only_ours:
        arguments = options.recipe, options.scratch / "gmm/model", options.scratch / "stock"
        sizes = options.leaves, options.gaussians, options.shortest
        rows[KALDI_TRAINING] = {"train": train_kaldi_recipe(options.checkout, *arguments, *sizes)}
        rows |= compare_decoding(*arguments)
    print(format_table(rows))


if __name__ == "__main__":
    main()
