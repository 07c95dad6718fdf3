"""Print perplexity and WER by smoothing method and count cutoff, as in CMU's paper on Spanish broadcast news.

Half of the test speech is decoded once, and its lattices are rescored with each language model.
"""

import shutil
import sys
import tempfile
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from itertools import product
from pathlib import Path

from common.scripting import build_parser, format_wer, report_errors

from kaldiwrap.decoding.gmm_model import GmmAcousticModel
from kaldiwrap.decoding.graph import RESCORING_DIRECTORY
from kaldiwrap.decoding.lattice import Lattice
from kaldiwrap.decoding.lattice_decoder import LatticeDecoder
from kaldiwrap.decoding.multi_pass import decode_utterances
from kaldiwrap.decoding.rescoring import Rescorer
from kaldiwrap.features.store import FeatureStore, compute_features
from kaldiwrap.lang.directory import Lang
from kaldiwrap.lexicon import Pronouncer
from kaldiwrap.lm.rescoring import RescoringModelPair
from kaldiwrap.lm.settings import LmSettings
from kaldiwrap.model.manifest import Manifest
from kaldiwrap.recipe.lm_text import read_texts
from kaldiwrap.recipe.lm_tokens import Vocabulary
from kaldiwrap.recipe.ngrams import estimate_models, perplexity_of
from kaldiwrap.recipe.train.data import SpeechData
from kaldiwrap.runtime.executor import using_jobs
from kaldiwrap.scoring.tables import format_markdown_table
from kaldiwrap.scoring.wer import count_errors
from kaldiwrap.text.tokens import Word

SMOOTHINGS = ("kneser-ney", "witten-bell", "good-turing")
CUTOFFS = (1, 2, 4)
# Wider than the default, so that the lattices contain the best paths of the other models.
LATTICE_BEAM = 8


def decode_lattices(
    model: Path, manifest: Manifest, speech: SpeechData, work_directory: Path
) -> dict[str, list[Lattice]]:
    compute_features(work_directory, manifest.front_end, list(speech.recordings.values()))
    acoustic_model = GmmAcousticModel(model / "am", Lang(model / "graph").silence_ids)
    graph = work_directory / "graph"  # a copy without the rescoring model
    shutil.copytree(model / "graph", graph, ignore=shutil.ignore_patterns(RESCORING_DIRECTORY))
    beams, lattices = replace(manifest.beams, lattice_beam=LATTICE_BEAM), defaultdict(list)
    with closing(LatticeDecoder(acoustic_model.path, graph, beams)) as decoder:
        for segment, lattice in decode_utterances(
            acoustic_model, decoder, manifest.weights, FeatureStore(work_directory), list(speech.words)
        ):
            lattices[segment.key].append(lattice or Lattice([]))
    return lattices


def compare_smoothing(model: Path, data: Path, stride: int, work_directory: Path) -> str:
    manifest, rescorer = Manifest.load(model), Rescorer.load(model / "graph" / RESCORING_DIRECTORY)
    train, dev, test = (SpeechData.read([data / f"{part}.tsv"], None) for part in ("train", "dev", "test"))
    test = SpeechData(test.transcribed[::stride])
    lattices, weights = decode_lattices(model, manifest, test, work_directory), manifest.weights
    transcripts, dev_sentences, references = (list(split.words.values()) for split in (train, dev, test))
    defaults, texts = LmSettings(), read_texts(model.parent / "stages.work" / model.name / "text")
    vocabulary = Vocabulary(defaults, transcripts, [], texts, Pronouncer(), manifest.phones)
    ((part, pair),) = rescorer.pairs.items()

    def evaluate_settings(settings: LmSettings) -> list[str]:
        models = estimate_models(settings, vocabulary, transcripts, dev=dev_sentences)
        rescore = Rescorer(rescorer.tokens, {part: RescoringModelPair(pair.old, models[part].to_packed())})
        errors = []
        for key, reference in test.words.items():
            rescored = (
                Lattice(rescore(lattice.arcs, 1 / weights.lm_weight, LATTICE_BEAM)) for lattice in lattices[key]
            )
            hypothesis = [
                Word.from_token(rescorer.tokens[word])
                for lattice in rescored
                for word in lattice.find_best_words(weights)
            ]
            errors.append(count_errors(*([word.spelling for word in words] for words in (reference, hypothesis))))
        perplexity = perplexity_of(models, vocabulary, references)
        sizes = [f"{size:,}" for size in models[part].num_ngrams_by_order[1:]]
        return [*sizes, f"{perplexity.per_word:.1f}", format_wer(errors)]

    rows = []
    for cutoff, smoothing in product(CUTOFFS, SMOOTHINGS):
        rows.append([smoothing, cutoff, *evaluate_settings(replace(defaults, smoothing=smoothing, cutoffs=(cutoff,)))])
        print(*rows[-1], file=sys.stderr)
    header = ["Smoothing", "Min. count", "Bigrams", "Trigrams", "Perplexity", "WER, % (95% interval)"]
    return format_markdown_table(header, rows)


if __name__ == "__main__":
    parser = build_parser(__doc__, model="the recipe's system `words`", data="prepare.py's output")
    parser.add_argument("--every", type=int, default=2, metavar="N", help="use one test utterance in N")
    arguments = parser.parse_args()
    with report_errors(), tempfile.TemporaryDirectory() as directory, using_jobs(None):
        print(compare_smoothing(arguments.model, arguments.data, max(1, arguments.every), Path(directory)))
