"""The universal IPA phone inventory: articulatory features, phone classes and mappings from other notations."""

from kaldiwrap.lexicon.phonology.inventory import get_phone_features, group_phones_by_class
from kaldiwrap.lexicon.phonology.nearest import find_nearest_phones

__all__ = ["find_nearest_phones", "get_phone_features", "group_phones_by_class"]
