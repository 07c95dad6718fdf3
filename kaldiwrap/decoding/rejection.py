"""Grammar decoding, with forced choice or with rejection of out-of-grammar speech.

The background model is the default graph, which fits any speech as well as the speaker allows. A hypothesis is
rejected if its log-likelihood is much lower.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from kaldiwrap.decoding.acoustic_model import AcousticModel
from kaldiwrap.decoding.lattice import DecodingWeights, Lattice
from kaldiwrap.decoding.lattice_decoder import DecoderOptions, LatticeDecoder
from kaldiwrap.formats.binary import Floats, Ints
from kaldiwrap.lang.directory import Lang

_GRAMMAR_OPTIONS = DecoderOptions(16, 2000, lattice_beam=4, min_active=100)
_RETRY_OPTIONS = DecoderOptions(200, 3000, lattice_beam=1)
_BACKGROUND_OPTIONS = DecoderOptions(11, 1000, lattice_beam=1)
# The next three are log-likelihoods per speech frame.
_MARGIN = 4.2
# A small vocabulary cannot fit other speech, so each frame's best pdf, minus this, is a second background model.
_BEST_STATE_PENALTY = 9
_NON_SILENCE_THRESHOLD = 12
_STRICTNESS_STEP = 0.75  # Each unit of `strictness` multiplies the margin by this.


def _get_grammar_options(model_options: DecoderOptions) -> DecoderOptions:
    """Keep the model's adaptation passes, but not the fast first pass: it cannot reject or require a final state."""
    first_passes = max(model_options.first_passes, 1)
    return replace(_GRAMMAR_OPTIONS, first_passes=first_passes, revisions=model_options.revisions)


class ForcedChoiceDecoder(LatticeDecoder):
    """Finds the grammar's best complete sentence. The lattice is empty only if the input is too short for any."""

    def __init__(self, model_path: Path, graph_directory: Path, model_options: DecoderOptions) -> None:
        super().__init__(model_path, graph_directory, _get_grammar_options(model_options), allow_partial=False)
        self._retry_decoder = LatticeDecoder(model_path, graph_directory, _RETRY_OPTIONS, allow_partial=False)

    def __call__(self, log_likelihoods: Floats) -> Lattice:
        return super().__call__(log_likelihoods) or self._retry_decoder(log_likelihoods) or Lattice([])

    def close(self) -> None:
        super().close()
        self._retry_decoder.close()


class RejectingDecoder(LatticeDecoder):
    """Returns an empty lattice for rejected speech."""

    def __init__(
        self,
        acoustic_model: AcousticModel,
        graph_directory: Path,
        background_graph_directory: Path,
        weights: DecodingWeights,
        strictness: float,
        model_options: DecoderOptions,
    ) -> None:
        super().__init__(acoustic_model.path, graph_directory, _get_grammar_options(model_options), allow_partial=False)
        self._background_decoder = LatticeDecoder(acoustic_model.path, background_graph_directory, _BACKGROUND_OPTIONS)
        model, lang = acoustic_model.transitions, Lang(graph_directory)
        self._pdf_of, self._is_speech = model.pdf_of, model.is_speech(lang.silence_ids)
        self._silence_pdfs = acoustic_model.silence_pdfs
        self._scale = acoustic_model.get_margin_scale(len(lang.phone_ids))
        self._weights, self._margin = weights, _MARGIN * self._scale * _STRICTNESS_STEP**strictness

    def __call__(self, log_likelihoods: Floats) -> Lattice:
        lattice = super().__call__(log_likelihoods)
        return lattice if lattice and self._is_accepted(lattice, log_likelihoods) else Lattice([])

    def close(self) -> None:
        super().close()
        self._background_decoder.close()

    def _is_accepted(self, lattice: Lattice, log_likelihoods: Floats) -> bool:
        if not lattice.find_best_words(self._weights):
            return False
        best_scores, transitions = log_likelihoods.max(axis=1), lattice.find_best_alignment(self._weights)
        is_non_silence = best_scores - log_likelihoods[:, self._silence_pdfs].max(axis=1) > _NON_SILENCE_THRESHOLD
        is_speech = self._is_speech[transitions] | is_non_silence
        path_scores = self._get_path_scores(transitions, log_likelihoods)
        if (best_scores - path_scores)[is_speech].mean() - self._scale * _BEST_STATE_PENALTY > self._margin:
            return False
        if not (background := self._background_decoder(log_likelihoods)):
            return True
        ratios = self._get_path_scores(background.find_best_alignment(self._weights), log_likelihoods) - path_scores
        return bool(ratios.sum() / is_speech.sum() <= self._margin)

    def _get_path_scores(self, transitions: Ints, log_likelihoods: Floats) -> Floats:
        return log_likelihoods[np.arange(len(transitions)), self._pdf_of[transitions]]
