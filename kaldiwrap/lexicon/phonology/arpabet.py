"""Conversion to IPA of ARPAbet, as CMUdict and Sphinx use it, with or without stress digits."""

from collections.abc import Sequence

from kaldiwrap.lexicon.phonology.inventory import Phones


def _parse_table(pairs: str) -> dict[str, Phones]:
    return {name: tuple(ipa.split("+")) for name, ipa in (pair.split("=") for pair in pairs.split())}


_VOWELS = _parse_table(
    "AA=ɑː AE=æ AH=ʌ AO=ɔː AW=aʊ AX=ə AXR=ɚ AY=aɪ EH=ɛ ER=ɝ EY=eɪ IH=ɪ IX=ɪ IY=iː OW=oʊ OY=ɔɪ UH=ʊ "
    "UW=uː UX=uː EL=ə+l EM=ə+m EN=ə+n"
)
_CONSONANTS = _parse_table(
    "B=b CH=tʃ D=d DH=ð DX=t F=f G=ɡ HH=h JH=dʒ K=k L=l M=m N=n NG=ŋ NX=n P=p R=ɹ S=s SH=ʃ T=t TH=θ TS=t+s "
    "V=v W=w WH=w Y=j Z=z ZH=ʒ"
)
_REDUCED_VOWELS = _parse_table("AH0=ə ER0=ɚ")
_SYMBOLS = (
    _CONSONANTS | {name + stress: ipa for name, ipa in _VOWELS.items() for stress in ("", *"012")} | _REDUCED_VOWELS
)
_OFTEN_UNSTRESSED = {"AH", "ER", "IH", "IY", "AX", "AXR", "IX"}


def is_arpabet(symbol: str) -> bool:
    return symbol.upper() in _SYMBOLS


def convert_arpabet(symbols: Sequence[str]) -> Phones:
    names = [symbol.upper() for symbol in symbols]
    if "AH" in names or "ER" in names:
        names = _infer_stress(names)
    return tuple(phone for name in names for phone in _SYMBOLS[name])


def _infer_stress(names: list[str]) -> list[str]:
    """Reduce AH and ER without a stress digit, except as the first vowel of a word with no usually stressed vowel."""
    vowel_indices = [index for index, name in enumerate(names) if name not in _CONSONANTS]
    stressed_index = vowel_indices[0] if all(names[index] in _OFTEN_UNSTRESSED for index in vowel_indices) else None
    if stressed_index == len(names) - 1 and names[-1] == "AH":  # a, the
        stressed_index = None
    return [
        f"{name}0" if f"{name}0" in _REDUCED_VOWELS and index != stressed_index else name
        for index, name in enumerate(names)
    ]
