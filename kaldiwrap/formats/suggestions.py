""" "Did you mean" suggestions for an unknown name."""

from collections.abc import Iterable


def find_closest_match(name: str, candidates: Iterable[str], min_similarity: float = 0.6) -> str | None:
    """Return the closest of `candidates`, ignoring case and `-` versus `_`, and favouring a common prefix."""
    import difflib

    by_normalized_name = {candidate.lower().replace("-", "_"): candidate for candidate in candidates}
    query = name[:100].lower().replace("-", "_")

    def score_candidate(candidate: str) -> float:
        return difflib.SequenceMatcher(None, candidate, query).ratio() + 0.1 * candidate.startswith(query[:4])

    matches = difflib.get_close_matches(query, by_normalized_name, cutoff=min_similarity)
    return by_normalized_name[max(matches, key=score_candidate)] if matches else None


def format_suggestion(name: str, candidates: Iterable[str]) -> str:
    names = list(candidates)
    match = find_closest_match(name, names)
    return f"did you mean {match}?" if match else f"the choices are {', '.join(names)}"
