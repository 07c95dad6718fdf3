"""N-gram estimation on transcripts and texts, and linear interpolation with weights fitted on held-out data."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from itertools import chain

import numpy as np

from kaldiwrap import lm
from kaldiwrap.lm.settings import POOLED, LmSettings
from kaldiwrap.recipe.lm_text import ConditionedText
from kaldiwrap.recipe.lm_tokens import Sentence, Vocabulary
from kaldiwrap.text.tokens import Word

logger = logging.getLogger(__name__)

TokenSentences = list[list[str]]

# A user who supplies text expects similar speech, even if the text has little in common with the transcripts.
_MIN_TOTAL_TEXT_WEIGHT = 0.2
_MIN_COMPONENT_WEIGHT = 0.02
_LISTED_WORD_WEIGHT = 1e-4  # In a large text's model, a listed word would be too improbable to be recognised.
_MAX_TOTAL_LISTED_WEIGHT = 0.02
_HELD_OUT_STRIDE = 10


def estimate_models(
    settings: LmSettings,
    vocabulary: Vocabulary,
    transcripts: Sequence[Sentence],
    held_out: Sequence[Sentence] = (),
    dev: Sequence[Sentence] = (),
) -> dict[str, lm.NgramModel]:
    """Estimate one model for each of `vocabulary.parts`.

    Weights are fitted on `dev`, else on `held_out` (which `transcripts` may include), else on every tenth transcript.
    """
    estimators = {part: _Estimator(settings, vocabulary, part) for part in vocabulary.parts}
    return {part: estimator.estimate_model(transcripts, held_out, dev) for part, estimator in estimators.items()}


def perplexity_of(
    models: Mapping[str, lm.NgramModel], vocabulary: Vocabulary, sentences: Sequence[Sentence]
) -> lm.Perplexity | None:
    """Compute perplexity, or None if all words are OOV. `per_word` counts every word of a compound or class member."""
    results = [
        astuple(vocabulary.classes[part].compute_perplexity(model, tokenized))
        for part, model in models.items()
        if not set(model.words).isdisjoint(chain(*(tokenized := vocabulary.tokenize_sentences(part, sentences))))
    ]
    return lm.Perplexity(*map(sum, zip(*results, strict=True))) if results else None


class _Estimator:
    def __init__(self, settings: LmSettings, vocabulary: Vocabulary, part: str) -> None:
        self._settings, self._vocabulary, self._part = settings, vocabulary, part

    def estimate_model(
        self, transcripts: Sequence[Sentence], held_out: Sequence[Sentence], dev: Sequence[Sentence]
    ) -> lm.NgramModel:
        texts = self._vocabulary.get_texts(self._part)
        text_models = [(text.name, model) for text in texts if (model := self._estimate_text_model(text))]
        sentences = self._tokenize_sentences(transcripts)
        if not text_models:
            return self._estimate_transcript_model(sentences, self._settings.cutoffs)
        models = [model for _, model in text_models]
        dev_targets = self._tokenize_sentences(dev)
        targets = dev_targets or self._tokenize_sentences(held_out) or sentences[::_HELD_OUT_STRIDE]
        weights = self._fit_text_weights(models, sentences, targets, is_dev=bool(dev_targets))
        summary = (f"{weight:.2f} for {name}" for (name, _), weight in zip(text_models, weights, strict=True))
        scope = "" if self._part == POOLED else f" in {self._part}"
        logger.info("Weights%s: %s, and the rest for the transcripts", scope, ", ".join(summary))
        models, weights = [*models, self._estimate_transcript_model(sentences)], [*weights, 1 - sum(weights)]
        if listed := self._vocabulary.get_listed_tokens(self._part):
            models.append(lm.estimate([listed], order=1))
            weights.append(min(_LISTED_WORD_WEIGHT * len(listed), _MAX_TOTAL_LISTED_WEIGHT))
        return lm.interpolate(models, weights)

    def _tokenize_sentences(self, sentences: Sequence[Sentence]) -> TokenSentences:
        tokenized = self._vocabulary.tokenize_sentences(self._part, sentences)
        return list(map(self._vocabulary.classes[self._part].rewrite_sentence, tokenized))

    def _estimate_transcript_model(self, sentences: TokenSentences, cutoffs: Sequence[int] = ()) -> lm.NgramModel:
        settings, tokens = self._settings, self._vocabulary.get_task_tokens(self._part)
        sentences = sentences or [[token] for token in tokens]
        # Add compounds, and words of other languages.
        entries = self._vocabulary.lexicon.entries
        tokens += [token for token in set(chain(*sentences)) if Word.from_token(token) in entries]
        return lm.estimate(sentences, settings.order, settings.smoothing, tokens, cutoffs, "skip")

    def _estimate_text_model(self, text: ConditionedText) -> lm.NgramModel | None:
        settings, blocks = self._settings, iter(self._vocabulary.rewrite_text(text))
        if not (first_block := next(blocks, None)):
            logger.warning("%s has no run of %d in-vocabulary words, so is not used.", text.name, settings.block_length)
            return None
        tokens = self._vocabulary.get_text_tokens(text)
        return lm.estimate_from_text(
            chain([first_block], blocks), settings.order, settings.smoothing, tokens, settings.cutoffs, "skip"
        )

    def _fit_text_weights(
        self, text_models: list[lm.NgramModel], transcripts: TokenSentences, targets: TokenSentences, is_dev: bool
    ) -> list[float]:
        """Fit the weights of `text_models` on `targets`, which are removed from `transcripts` unless `is_dev`."""
        if not is_dev:
            remaining = Counter(map(tuple, transcripts)) - Counter(map(tuple, targets))
            transcripts = list(map(list, remaining.elements()))
        models = [self._estimate_transcript_model(transcripts), *text_models]
        fitted = np.ones(len(models))
        if any(not set(model.words).isdisjoint(chain(*targets)) for model in models):
            fitted = np.array(lm.fit_weights(models, targets)).clip(min=_MIN_COMPONENT_WEIGHT)
        text_weight = max(fitted[1:].sum() / fitted.sum(), 0 if is_dev else _MIN_TOTAL_TEXT_WEIGHT)
        return list((self._settings.text_weight or text_weight) * fitted[1:] / fitted[1:].sum())
