"""Text language identification (LID) of words, names and texts, with letter n-gram models."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path

import numpy as np

from kaldiwrap.errors import InputError
from kaldiwrap.formats.ragged_array import Array
from kaldiwrap.formats.text import read_lines
from kaldiwrap.text.language_packs import canonicalize_language_code, find_pack_file, list_pack_languages
from kaldiwrap.text.letter_model import LetterModel, LetterModelScorer, split_letter_runs
from kaldiwrap.text.tokens import UNKNOWN_LANGUAGE

logger = logging.getLogger(__name__)

LanguageRanking = list[tuple[str, float]]

DEFAULT_LANGUAGES = ("en", "es", "fr", "de", "it", "fi", "sv")
LETTER_MODELS_DIRECTORY = Path(__file__).with_name("letter_models")
GENERIC_MODEL_CODE = UNKNOWN_LANGUAGE
WORD_LIST_FILE = "words.txt"
_TEMPERATURE = 1.8  # raw n-gram scores are overconfident; tuned for likelihood on development words
_LOANWORD_PROBABILITY = 0.02  # bounds the contribution of one word to the score of a name or text
_OTHER_LANGUAGE_ODDS = 0.05  # prior odds of each non-candidate language against a candidate
_MAX_TEXT_WORDS = 5000
_NUM_SAMPLE_CHUNKS = 200
_SAMPLE_CHUNK_CHARACTERS = 5000
_MAX_NATS_PER_LETTER = 2.2  # DEFAULT_LANGUAGES cost 1.4 to 1.9; unrelated languages cost 2.6 or more
_COST_MARGIN_NATS = 3.0  # divided by the square root of the letter count


_get_scorer = lru_cache(maxsize=4)(LetterModelScorer)


def identify_words(
    words: Sequence[str], languages: Sequence[str] | None = None, models: Mapping[str, LetterModel] | None = None
) -> list[LanguageRanking]:
    """Return the (language, probability) pairs for each of `words`, most probable first.

    `languages` defaults to DEFAULT_LANGUAGES, the packs that have a `words.txt`, and the keys of `models`.
    The ranking is empty for a word with no letters, or with mostly letters that no candidate language has.
    """
    candidates = _load_candidates(languages, models or {})
    parts = [split_letter_runs(word) for word in words]
    all_parts = list(chain.from_iterable(parts))
    distinct = sorted(set(all_parts))  # sorted for memory locality in the models
    part_ids = {part: part_id for part_id, part in enumerate(distinct)}
    indices = np.array([part_ids[part] for part in all_parts], np.int64)
    part_counts = np.fromiter(map(len, parts), np.int64, len(parts))
    word_indices = np.repeat(np.arange(len(words)), part_counts)

    scores, is_covered = _score_words(distinct, list(candidates.values()), len(candidates))
    totals = np.zeros((len(words), len(candidates)))
    is_multipart = part_counts[word_indices, None] > 1
    np.add.at(totals, word_indices, np.where(is_multipart, _smooth_for_loanwords(scores)[indices], scores[indices]))
    rankings = _build_rankings(list(candidates), _compute_softmax(totals))
    for word in np.flatnonzero(np.bincount(word_indices, is_covered[indices], len(words)) == 0):
        rankings[word] = []
    return rankings


def identify_text(
    text: str, languages: Sequence[str] | None = None, models: Mapping[str, LetterModel] | None = None
) -> LanguageRanking:
    """Rank `languages` for a sentence or corpus, as `identify_words` does; empty for text in another language."""
    candidates = _load_candidates(languages, models or {})
    step = max(_SAMPLE_CHUNK_CHARACTERS, len(text) // _NUM_SAMPLE_CHUNKS)
    sample = "".join(text[start : start + _SAMPLE_CHUNK_CHARACTERS] for start in range(0, len(text), step))
    frequent_words = Counter(split_letter_runs(sample)).most_common(_MAX_TEXT_WORDS)
    # A single ASCII letter may be a spelled letter in any language.
    counts = {part: count for part, count in frequent_words if len(part) > 1 or not part.isascii()}
    if not counts:
        return []
    unmodelled = [code for code, model in candidates.items() if _is_generic(model)]
    return _rank_text_languages(counts, candidates) or [(code, 1 / len(unmodelled)) for code in unmodelled]


def train_letter_model_from_file(path: Path) -> LetterModel:
    """Train a letter model on the words or text in `path`, ignoring everything after a tab on each line."""
    lines = [line.strip().partition("\t")[0] for _, line in read_lines(path)]
    try:
        return LetterModel.train(lines)
    except InputError as error:
        raise InputError(error.message, path) from error


def _rank_text_languages(counts: dict[str, int], candidates: dict[str, LetterModel]) -> LanguageRanking:
    candidate_codes = {GENERIC_MODEL_CODE if _is_generic(m) else _get_base_code(code) for code, m in candidates.items()}
    others = [_load_built_in_model(code) for code in _list_built_in_codes() if code not in candidate_codes]
    scores, is_covered = _score_words(list(counts), [*candidates.values(), *others], len(candidates))
    # Down-weight repetitions: a corpus may contain one name a thousand times.
    weights = np.sqrt(list(counts.values()))
    totals = weights @ _smooth_for_loanwords(scores)
    totals[len(candidates) :] += np.log(_OTHER_LANGUAGE_ODDS)
    if np.average(is_covered, weights=weights) < 0.5 or _compute_softmax(totals)[len(candidates) :].sum() > 0.5:
        return []
    ranking = _build_rankings(list(candidates), _compute_softmax(totals[None, : len(candidates)]))[0]
    # A language without a model may be closest to a default language, but has a high cost per letter.
    letter_count = weights @ [len(part) + 1 for part in counts]
    cost = -_TEMPERATURE * (weights @ scores[:, : len(candidates)].max(axis=1)) / letter_count
    is_poor_fit = cost > _MAX_NATS_PER_LETTER + _COST_MARGIN_NATS / np.sqrt(letter_count)
    return [] if is_poor_fit and _get_base_code(ranking[0][0]) in DEFAULT_LANGUAGES else ranking


def _load_candidates(languages: Sequence[str] | None, models: Mapping[str, LetterModel]) -> dict[str, LetterModel]:
    user_models = {canonicalize_language_code(code): model for code, model in models.items()}
    if not languages:
        packs = [code for code in list_pack_languages() if find_pack_file(code, WORD_LIST_FILE)]
        packs = [code for code in packs if _get_base_code(code) not in DEFAULT_LANGUAGES]
        languages = list(dict.fromkeys([*DEFAULT_LANGUAGES, *packs, *user_models]))
    return {code: user_models.get(canonicalize_language_code(code)) or _load_model(code) for code in languages}


def _load_model(code: str) -> LetterModel:
    if path := find_pack_file(code, WORD_LIST_FILE):
        return _train_pack_model(path, path.stat().st_mtime_ns)
    return _load_built_in_model(_get_base_code(code))


def _get_base_code(code: str) -> str:
    return canonicalize_language_code(code).partition("-")[0]


@lru_cache(maxsize=32)
def _train_pack_model(path: Path, mtime_ns: int) -> LetterModel:
    return train_letter_model_from_file(path)


@cache
def _list_built_in_codes() -> list[str]:
    return sorted(path.stem for path in LETTER_MODELS_DIRECTORY.glob("*.npz"))


@cache
def _load_built_in_model(code: str) -> LetterModel:
    if code in _list_built_in_codes():
        return LetterModel.load(LETTER_MODELS_DIRECTORY / f"{code}.npz")
    logger.info("There is no letter model for %s; add a %s to its pack to identify its words", code, WORD_LIST_FILE)
    return _load_built_in_model(GENERIC_MODEL_CODE)


def _is_generic(model: LetterModel) -> bool:
    return model is _load_built_in_model(GENERIC_MODEL_CODE)


def _score_words(words: Sequence[str], models: Sequence[LetterModel], candidate_count: int) -> tuple[Array, Array]:
    """Return calibrated log-likelihoods (num_words, num_models), and which `words` a candidate's alphabet covers."""
    scores, oov_counts = _get_scorer(tuple(models)).score_words(words)
    is_covered = 2 * oov_counts[:candidate_count].min(axis=0) <= np.fromiter(map(len, words), np.int64, len(words))
    is_unmodelled = np.array([_is_generic(model) for model in models[:candidate_count]])
    if is_unmodelled.any():  # A language without a model may use any script.
        scores[np.ix_(np.flatnonzero(is_unmodelled), np.flatnonzero(~is_covered))] = 0
        is_covered[:] = True
    return scores.T / _TEMPERATURE, is_covered


def _smooth_for_loanwords(scores: Array) -> Array:
    floor = _LOANWORD_PROBABILITY / scores.shape[1]
    return np.asarray(np.log((1 - _LOANWORD_PROBABILITY) * _compute_softmax(scores) + floor))


def _compute_softmax(scores: Array) -> Array:
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def _build_rankings(codes: list[str], probabilities: Array) -> list[LanguageRanking]:
    order = np.argsort(-probabilities, axis=1, kind="stable")
    names = np.array(codes, object)[order.ravel()].tolist()
    pairs = list(zip(names, np.take_along_axis(probabilities, order, 1).ravel().tolist(), strict=True))
    return [pairs[start : start + len(codes)] for start in range(0, len(pairs), len(codes))]
