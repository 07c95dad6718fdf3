"""Text language identification for utterances, with priors estimated from neighbouring utterances."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from kaldiwrap.corpus.summary import format_count
from kaldiwrap.corpus.utterance import Utterance
from kaldiwrap.text.tokens import UNKNOWN_LANGUAGE

logger = logging.getLogger(__name__)
_LanguageProbs = dict[str, float]

_MAX_SAMPLE_UTTERANCES = 400  # Sufficient to detect the languages of a corpus.
_POOL_SIZE = 40  # Utterances sufficient to identify one language.
_MIN_CONFIDENCE = 0.9
_MIN_SENTENCE_WORDS = 4  # Shorter text may be a name or a loanword.
_MIN_SENTENCE_FRACTION = 0.015
_MIN_PHRASE_FRACTION = 0.1
_MIN_UNKNOWN_FRACTION = 0.15
_MIN_GROUP_UTTERANCES = 10
_PROBABILITY_FLOOR = 1e-4


def identify_utterance_languages(utterances: Sequence[Utterance], languages: Sequence[str] | None) -> dict[str, str]:
    """Map each utterance id to a language, chosen among `languages` if specified."""
    if languages and len(set(languages)) == 1:
        return {utterance.id: languages[0] for utterance in utterances}
    corpora = defaultdict(list)
    for utterance in utterances:
        path, line = utterance.origin
        is_from_table = line is not None and path.suffix.lower() != ".textgrid" and ".trans." not in path.name
        corpora[path if is_from_table else None].append(utterance)
    utt2lang: dict[str, str] = {}
    for corpus in corpora.values():
        utt2lang |= _identify_in_corpus(corpus, languages)
    if utt2lang:
        counts = Counter(utt2lang.values()).most_common()
        summary = ", ".join(f"{language} for {format_count(count, 'utterance')}" for language, count in counts)
        logger.info("Identified the language from the text: %s. Use --language if that is wrong.", summary)
    return utt2lang


def _identify_in_corpus(utterances: list[Utterance], languages: Sequence[str] | None) -> dict[str, str]:
    groups = defaultdict(list)
    for utterance in utterances:
        groups[utterance.speaker, utterance.audio.path.parent].append(utterance)
    present = _detect_corpus_languages(utterances, list(groups.values()), languages)
    if len(present) == 1:
        return {utterance.id: present[0] for utterance in utterances}
    candidates = [language for language in present if language != UNKNOWN_LANGUAGE]
    utt2lang = {}
    for group in (pool for members in groups.values() for pool in _split_into_pools(members)):
        likelihoods = [_score_languages([utterance], candidates) for utterance in group]
        priors = _estimate_priors(likelihoods, present)
        for utterance, likelihood in zip(group, likelihoods, strict=True):
            utt2lang[utterance.id] = _get_best_language(_compute_posterior(likelihood, priors))
    return utt2lang


def _detect_corpus_languages(
    utterances: list[Utterance], groups: list[list[Utterance]], languages: Sequence[str] | None
) -> list[str]:
    """Return the languages of a sufficient fraction of the sentences, short phrases or speakers."""
    sample = _sample_evenly(utterances, _MAX_SAMPLE_UTTERANCES)
    sentences = [[utterance] for utterance in sample if _count_words(utterance) >= _MIN_SENTENCE_WORDS]
    phrases = [[utterance] for utterance in sample if 0 < _count_words(utterance) < _MIN_SENTENCE_WORDS]
    sampled_groups = _sample_evenly([group for group in groups for _ in group], _POOL_SIZE)
    speakers = [_sample_evenly(group, _POOL_SIZE) for group in sampled_groups if len(group) >= _MIN_GROUP_UTTERANCES]
    min_sentence_votes = max(_MIN_SENTENCE_FRACTION * len(sample), min(2, len(sample) / 4))
    present = _select_languages_by_vote(phrases, max(_MIN_PHRASE_FRACTION * len(sample), 5), languages)
    if len(groups) > 1:
        present |= _select_languages_by_vote(speakers, _MIN_PHRASE_FRACTION * len(sampled_groups), languages)
    # Only sentences can establish that an unsupported language is present.
    present = present - {UNKNOWN_LANGUAGE} | _select_languages_by_vote(sentences, min_sentence_votes, languages)
    return sorted(present) or [_get_best_language(_score_languages(sample, languages))]


def _select_languages_by_vote(
    pools: Sequence[Sequence[Utterance]], min_votes: float, languages: Sequence[str] | None
) -> set[str]:
    """Return the languages that at least `min_votes` of `pools` are confidently identified as."""
    pool_scores = [_score_languages(pool, languages) for pool in pools]
    confident = [scores for scores in pool_scores if scores and max(scores.values()) >= _MIN_CONFIDENCE]
    votes = Counter(map(_get_best_language, confident))
    # Some text in an unsupported language is always identified as a supported one, and vice versa.
    unknown_votes = votes[UNKNOWN_LANGUAGE]
    if unknown_votes < _MIN_UNKNOWN_FRACTION * len(pools):
        del votes[UNKNOWN_LANGUAGE]
    return {language for language, count in votes.items() if count >= max(min_votes, unknown_votes / 2)}


def _estimate_priors(likelihoods: list[_LanguageProbs], languages: list[str]) -> _LanguageProbs:
    """Estimate a group's language priors by EM, so that short utterances follow their neighbours."""
    priors = dict.fromkeys(languages, 1.0)
    for _ in range(10):
        posteriors = [_compute_posterior(likelihood, priors) for likelihood in likelihoods]
        priors = {language: 0.1 + sum(posterior[language] for posterior in posteriors) for language in languages}
    return priors


def _compute_posterior(likelihood: _LanguageProbs, priors: _LanguageProbs) -> _LanguageProbs:
    joint = {language: prior * (likelihood.get(language, 0) + _PROBABILITY_FLOOR) for language, prior in priors.items()}
    total = sum(joint.values())
    return {language: value / total for language, value in joint.items()}


def _score_languages(utterances: Sequence[Utterance], languages: Sequence[str] | None) -> _LanguageProbs:
    from kaldiwrap.text.identify import identify_text

    if not any(map(_count_words, utterances)):
        return {}
    text = " ".join(utterance.text or "" for utterance in utterances)
    return dict(identify_text(text, languages)) or {UNKNOWN_LANGUAGE: 1.0}


def _get_best_language(probabilities: _LanguageProbs) -> str:
    return max(probabilities, key=probabilities.__getitem__, default=UNKNOWN_LANGUAGE)


def _count_words(utterance: Utterance) -> int:
    """Count words, except digits and single letters, which carry no language information."""
    return len(re.findall(r"[^\W\d_]{2,}", utterance.text or ""))


def _split_into_pools[T](items: Sequence[T]) -> list[Sequence[T]]:
    """Split `items` into contiguous pools of similar size; corpora are often ordered by language."""
    count = max(1, len(items) // _POOL_SIZE)
    return [items[index * len(items) // count : (index + 1) * len(items) // count] for index in range(count)]


def _sample_evenly[T](items: Sequence[T], max_count: int) -> Sequence[T]:
    return items if len(items) <= max_count else [items[index * len(items) // max_count] for index in range(max_count)]
