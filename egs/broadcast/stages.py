"""Print the WER after each stage of `--mllr` decoding, which itself reports only the last."""

import shutil
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from common.scripting import build_parser, format_wer, report_errors

from kaldiwrap.decoding.gmm_model import GmmAcousticModel
from kaldiwrap.decoding.graph import RESCORING_DIRECTORY
from kaldiwrap.decoding.lattice import Lattice
from kaldiwrap.decoding.lattice_decoder import LatticeDecoder
from kaldiwrap.decoding.rescoring import Rescorer
from kaldiwrap.features.store import FeatureStore, compute_features
from kaldiwrap.formats.binary import Floats
from kaldiwrap.lang.directory import Lang
from kaldiwrap.lang.from_lexicon import get_words_by_id
from kaldiwrap.model.manifest import Manifest
from kaldiwrap.recipe.train.data import SpeechData
from kaldiwrap.runtime.executor import using_jobs
from kaldiwrap.runtime.jobs import parallel_map
from kaldiwrap.scoring.tables import format_markdown_table
from kaldiwrap.scoring.wer import ErrorCounts, count_errors

STAGES = ("Viterbi search", "Lattice rescoring", "MLLR, Viterbi search", "Lattice rescoring")


def compare_stages(model: Path, corpus: Path, work_directory: Path) -> str:
    manifest, graph = Manifest.load(model), Lang(model / "graph")
    weights, words = manifest.weights, get_words_by_id(graph, manifest.languages[0])
    transcribed = SpeechData.read([corpus], None).transcribed
    speech = SpeechData([item._replace(utterance=replace(item.utterance, speaker=None)) for item in transcribed])
    compute_features(work_directory, manifest.front_end, list(speech.recordings.values()))
    features, acoustic_model = FeatureStore(work_directory), GmmAcousticModel(model / "am", graph.silence_ids)
    rescore = Rescorer.load(graph.directory / RESCORING_DIRECTORY)
    shutil.copytree(graph.directory, work_directory / "graph", ignore=shutil.ignore_patterns(RESCORING_DIRECTORY))

    def decode_and_rescore(likelihoods: Floats) -> list[Lattice]:
        lattice = decoder(likelihoods) or Lattice([])
        return [lattice, Lattice(rescore(lattice.arcs, 1 / weights.lm_weight, manifest.beams.lattice_beam))]

    def count_errors_by_stage(key: str) -> list[ErrorCounts]:
        hypotheses: list[list[str]] = [[] for _ in STAGES]
        for _, _, segment_features in acoustic_model.read_segments(features, [key]):
            first = second = decode_and_rescore(acoustic_model.compute_log_likelihoods(segment_features))
            if first[-1].find_best_words(weights):
                alignment = first[-1].find_best_alignment(weights)
                adapted = acoustic_model.apply_mllr(segment_features, acoustic_model.get_speaker_model(None), alignment)
                second = decode_and_rescore(acoustic_model.compute_decoding_scores(segment_features, adapted))
            for hypothesis, lattice in zip(hypotheses, first + second, strict=True):
                hypothesis += [words[word].spelling for word in lattice.find_best_words(weights)]
        return [count_errors([word.spelling for word in speech.words[key]], hypothesis) for hypothesis in hypotheses]

    with closing(LatticeDecoder(acoustic_model.path, work_directory / "graph", manifest.beams)) as decoder:
        stage_counts = zip(*parallel_map(count_errors_by_stage, speech.words), strict=True)
    rows = ([stage, format_wer(counts)] for stage, counts in zip(STAGES, stage_counts, strict=True))
    return format_markdown_table(["Stage", "WER, % (95% interval)"], rows)


if __name__ == "__main__":
    arguments = build_parser(__doc__, model=None, corpus=None).parse_args()
    with report_errors(), tempfile.TemporaryDirectory() as directory, using_jobs(None):
        print(compare_stages(arguments.model, arguments.corpus, Path(directory)))
