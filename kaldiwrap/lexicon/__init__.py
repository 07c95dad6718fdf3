"""Pronunciation lexicons, built from user lexicons, a language's dictionary, then its rules or a G2P model."""

from kaldiwrap.lexicon.entries import Lexicon, Pronunciation
from kaldiwrap.lexicon.pronouncer import Pronouncer
from kaldiwrap.lexicon.word_list import read_word_list

__all__ = ["Lexicon", "Pronouncer", "Pronunciation", "read_word_list"]
