"""Bootstrapping: initial alignments from a seed model, which may have other phones, tree and features."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from kaldiwrap.acoustic import alignment
from kaldiwrap.acoustic.gaussians import GmmScorer
from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.errors import InputError
from kaldiwrap.features.store import FeatureStore
from kaldiwrap.formats.archive import ArchiveEntry
from kaldiwrap.formats.binary import Floats, load_matrix
from kaldiwrap.formats.kaldi_text import read_symbols
from kaldiwrap.lang.dictionary import SILENCE, strip_position_suffix
from kaldiwrap.lexicon.phonology import find_nearest_phones
from kaldiwrap.lexicon.phonology.inventory import split_language
from kaldiwrap.runtime.executor import distributed_map
from kaldiwrap.training.blocks import BlockUpdate, TrainingBlock
from kaldiwrap.training.data import TrainingData

_PdfsByState = Mapping[str, Mapping[int, set[int]]]
_Task = tuple[TrainingBlock, FeatureStore]  # A block, and its features from the seed model's front end.

_BEAM = 20


@dataclass(frozen=True)
class SeedModel:
    """An acoustic model, and the training data's features as computed by that model's front end."""

    model_directory: Path
    features_directory: Path


def load_alignment_model(model_directory: Path) -> GmmHmm:
    """Load the speaker-independent model, for speakers without an fMLLR transform."""
    alignment_model_path = model_directory / "final.alimdl"
    return GmmHmm.load(alignment_model_path if alignment_model_path.exists() else model_directory / "final.mdl")


def align_with_seed_model(seed_model: SeedModel, model: GmmHmm, data: TrainingData) -> None:
    """Align `data`, scoring each pdf of the untrained `model` as the best seed pdf of a similar phone."""
    directory, features = seed_model.model_directory, FeatureStore(seed_model.features_directory)
    seed = load_alignment_model(directory)
    pdf_map = _map_pdfs(_get_pdfs_by_state(model, data.lang.directory), _get_pdfs_by_state(seed, directory))
    scorer, lda_matrix = GmmScorer(seed.gmm, max_approximation=True), load_matrix(directory / "final.mat")
    blocks = data.blocks
    subsets = (features.select_subset([key for key in block.keys if key in features.num_frames]) for block in blocks)
    job = partial(_align_block, model.path, scorer, lda_matrix, pdf_map)
    data.apply_updates(distributed_map(job, list(zip(blocks, subsets, strict=True))))


def _align_block(
    model_path: Path, scorer: GmmScorer, lda_matrix: Floats, pdf_map: list[list[int]], task: _Task
) -> BlockUpdate:
    block, features = task

    def score_utterance(entry: ArchiveEntry) -> ArchiveEntry:
        key, frames = entry
        # At another sample rate the frame count may differ by one.
        frame_indices = np.arange(block.features.num_frames[key]).clip(max=len(frames) - 1)
        scores = scorer.compute_log_likelihoods(frames, frame_indices).T
        return key, np.column_stack([scores[pdfs].max(axis=0) for pdfs in pdf_map])

    log_likelihoods = map(score_utterance, features.read_projected(features.num_frames, lda_matrix))
    graph_scp = block.write_graph_scp(features.num_frames)
    return block.write_alignments(alignment.align_log_likelihoods(model_path, graph_scp, log_likelihoods, _BEAM))


def _get_pdfs_by_state(model: GmmHmm, symbols_directory: Path) -> _PdfsByState:
    """Return the pdfs of each HMM state of each phone, pooled over word positions and languages."""
    symbols = read_symbols(symbols_directory / "phones.txt")
    names = {phone_id: split_language(strip_position_suffix(name))[0] for name, phone_id in symbols.items()}
    states: dict[str, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for phone, state, pdf in np.column_stack([model.phone_of, model.state_of, model.pdf_of])[1:].tolist():
        states[names[phone]][state].add(pdf)
    return dict(states)


def _map_pdfs(new_states: _PdfsByState, seed_states: _PdfsByState) -> list[list[int]]:
    """Return the seed pdfs for each new pdf. A phone with no similar seed phone maps to all speech pdfs."""
    nearest = {phone: find_nearest_phones(phone, seed_states) for phone in new_states}
    if SILENCE not in seed_states or 2 * sum(map(bool, nearest.values())) <= len(nearest):
        raise InputError("the seed model has few phones like the lexicon's; train without it")
    speech_phones = seed_states.keys() - {SILENCE}
    speech_pdfs = {pdf for phone in speech_phones for pdfs in seed_states[phone].values() for pdf in pdfs}
    pdf_map: dict[int, set[int]] = defaultdict(set)
    for phone, states in new_states.items():
        sequence = [pdfs for seed_phone in nearest[phone] for _, pdfs in sorted(seed_states[seed_phone].items())]
        sequence = sequence or [speech_pdfs]
        for state, pdfs in states.items():
            for pdf in pdfs:
                pdf_map[pdf] |= sequence[(2 * state + 1) * len(sequence) // (2 * len(states))]
    return [sorted(pdf_map[pdf]) for pdf in range(len(pdf_map))]
