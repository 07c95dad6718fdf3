"""Phone substitution: the nearest trained phones to an untrained one, by articulatory-feature distance."""

from collections.abc import Iterable

from kaldiwrap.lexicon.phonology.inventory import Phones, get_phone_features, load_inventory, split_modifiers

# Scalar features: the distance between two of them is the difference of their values.
_SCALES: list[dict[str, float]] = [
    {"bilabial": 0, "labiodental": 0.5, "dental": 1.6, "alveolar": 2, "retroflex": 2.55, "postalveolar": 2.9}
    | {"alveolopalatal": 3.2, "palatal": 3.8, "velar": 4.7, "uvular": 5.2, "pharyngeal": 5.9, "glottal": 6.3},
    {"click": -0.5, "stop": 0, "affricate": 1, "fricative": 2, "approximant": 3.2, "trill": 3.7, "tap": 3.9},
    {"close": 0, "near-close": 0.6, "close-mid": 1.3, "mid": 1.7, "open-mid": 2.1, "near-open": 2.8} | {"open": 3.3},
    {"front": 0, "central": 1.1, "back": 2.1},
]
_SCALAR_FEATURES = frozenset(name for scale in _SCALES for name in scale)
# The cost of a binary feature that only one of two phones has.
_COSTS = {"nasal": 4, "lateral": 1.5, "rhotic": 1, "diphthong": 1, "rounded": 0.9, "voiced": 1.1}
_COSTS |= {"nasalised": 0.9, "sibilant": 0.8, "voiceless": 0}
_DEFAULT_COST = 0.3
_GLIDE_VOWELS = {"j": "i", "w": "u", "ɥ": "y", "ɰ": "ɯ"}


def find_nearest_phones(phone: str, trained_phones: Iterable[str]) -> Phones:
    """Return one trained phone, or two for a diphthong or affricate; none if `phone` has no features."""
    available = set(trained_phones)
    if phone in available:
        return (phone,)
    major_class = get_phone_features(phone) & {"vowel", "consonant"}
    candidates = sorted(other for other in available if major_class & get_phone_features(other))
    if not candidates:
        return ()
    base, _ = split_modifiers(phone)
    nearest = min(candidates, key=lambda other: _compute_distance(phone, other))
    if split_modifiers(nearest)[0] == base or "rhotic" in get_phone_features(phone) & get_phone_features(nearest):
        return (nearest,)
    if _GLIDE_VOWELS.get(base) in available:
        return (_GLIDE_VOWELS[base],)
    parts = [find_nearest_phones(part, available) for part in load_inventory()[base].parts]
    if parts and all(parts):
        return tuple(substitute for part in parts for substitute in part)
    loses_nasality = "nasalised" in get_phone_features(phone) - get_phone_features(nearest)
    return (nearest, "n") if loses_nasality and major_class == {"vowel"} and "n" in available else (nearest,)


def _compute_distance(first: str, second: str) -> float:
    left, right = get_phone_features(first), get_phone_features(second)
    distance = sum(_COSTS.get(name, _DEFAULT_COST) for name in sorted((left ^ right) - _SCALAR_FEATURES))
    for scale in _SCALES:
        distance += abs(sum(scale.get(name, 0) for name in left) - sum(scale.get(name, 0) for name in right))
    return distance
