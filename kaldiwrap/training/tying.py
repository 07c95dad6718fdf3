"""Tied mixtures: codebooks shared by phone class, or clustered into genones."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from kaldiwrap.acoustic.codebooks import initialise_codebooks
from kaldiwrap.acoustic.genones import cluster_pdfs
from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.acoustic.gmm_stats import GmmStats
from kaldiwrap.errors import InputError
from kaldiwrap.formats.binary import Ints
from kaldiwrap.formats.settings import bounded_field
from kaldiwrap.lang.dictionary import strip_position_suffix
from kaldiwrap.lang.directory import Lang
from kaldiwrap.lexicon.phonology.inventory import get_phone_classes, split_language

# After Weng, Bratt, Neumeyer and Stolcke (1997), Table 1. A phone belongs to the first class whose features it has.
_PHONE_CLASSES = (
    {"diphthong"},
    {"vowel", "front", "rounded"},
    {"vowel", "front"},
    {"vowel", "back"},
    {"vowel"},
    {"nasal"},
    {"sonorant"},
    {"sibilant"},
    {"fricative"},
    {"consonant", "voiced"},
    {"consonant"},
)
_GAUSSIANS_PER_GENONE = 32
_MAX_CODEBOOK_GAUSSIANS = 1024


@dataclass(frozen=True)
class CodebookSettings:
    """`genones` is the number of genones; at 0, there is one for every 32 of the step's Gaussians.

    Without `across_languages`, language-specific phones get a separate codebook for each class and language.
    """

    by: Literal["phone-class", "genone"] = "phone-class"
    across_languages: bool = True
    genones: int = bounded_field(0, 0, 50_000)

    def __post_init__(self) -> None:
        if self.by == "genone" and not self.across_languages:
            raise InputError("genones subdivide the codebooks of the previous step; set across_languages there")
        if self.by != "genone" and self.genones:
            raise InputError('a number of genones needs by = "genone"')


def tie_mixtures(model: GmmHmm, stats: GmmStats, lang: Lang, codebooks: CodebookSettings, num_gaussians: int) -> GmmHmm:
    """Replace the mixtures of `model` by equally sized codebooks that total about `num_gaussians`."""
    gmm = model.gmm
    occupancies = list(stats.occupancies) if gmm.tying else np.split(stats.moments[:, -1], gmm.offsets[1:-1])
    if codebooks.by == "genone":
        assert gmm.tying  # Guaranteed by `validate_schedule`.
        num_genones = codebooks.genones or num_gaussians // _GAUSSIANS_PER_GENONE
        pdf_to_codebook = cluster_pdfs(gmm.tying.pdf_to_codebook, stats.occupancies, num_genones)
    else:
        pdf_to_codebook = _assign_codebooks_by_class(model, lang, codebooks.across_languages)
    codebook_size = min(max(1, round(num_gaussians / (pdf_to_codebook.max() + 1))), _MAX_CODEBOOK_GAUSSIANS)
    model.save_with_gmm(initialise_codebooks(gmm, occupancies, pdf_to_codebook, codebook_size), model.path)
    return GmmHmm.load(model.path)


def get_codebook_class(phone: str, across_languages: bool) -> str:
    """Return the codebook name for `phone`. Silence, noise and each non-IPA phone get a separate one."""
    base_phone, language = split_language(phone)
    classes = get_phone_classes(base_phone)
    name = next((" ".join(sorted(features)) for features in _PHONE_CLASSES if features <= classes), base_phone)
    return name if across_languages else f"{name}@{language}"


def _assign_codebooks_by_class(model: GmmHmm, lang: Lang, across_languages: bool) -> Ints:
    phones = {phone_id: strip_position_suffix(phone) for phone, phone_id in lang.phone_ids.items()}
    names = {phone_id: get_codebook_class(phone, across_languages) for phone_id, phone in phones.items()}
    classes: dict[int, str] = {}
    for pdf, phone in sorted(set(zip(model.pdf_of[1:].tolist(), model.phone_of[1:].tolist(), strict=True))):
        classes.setdefault(pdf, names[phone])
    return np.unique(list(classes.values()), return_inverse=True)[1]
