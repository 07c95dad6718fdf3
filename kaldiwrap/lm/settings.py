"""Settings for building n-gram language models."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from kaldiwrap.errors import InputError
from kaldiwrap.formats.settings import bounded_field

POOLED = "pooled"  # The `multilingual` mode with one n-gram model for all languages, and that model's name.


@dataclass(frozen=True)
class LmSettings:
    """The `[language_model]` table of a recipe or config file. Field names are settings keys."""

    order: int = bounded_field(3, 1, 5)
    smoothing: Literal["kneser-ney", "witten-bell", "good-turing"] = "kneser-ney"
    multilingual: Literal["pooled", "union", "switching"] = "switching"
    switch_cost: float = bounded_field(5.0, 0, 100)
    vocabulary_size: int = bounded_field(50_000, 1, 2_000_000)
    word_lists: tuple[Path, ...] = ()
    repair: bool = False  # Correct the spelling of raw text against `word_lists`.
    block_length: int = bounded_field(0, 0, 100)  # Minimum run of in-vocabulary words to keep; 0 keeps all text.
    cutoffs: tuple[int, ...] = ()
    text_weight: float | None = bounded_field(None, 0.001, 0.999)
    compounds: bool = False
    compound_counts: tuple[int, ...] = ()
    classes: dict[str, Path] = field(default_factory=dict)
    graph_ngrams: int = bounded_field(100_000, 1, 100_000_000)

    def __post_init__(self) -> None:
        if self.repair and not self.word_lists:
            raise InputError("repair needs word_lists, which give the correct spellings")
        if len(self.cutoffs) >= self.order or min(self.cutoffs, default=0) < 0:
            raise InputError(f"cutoffs are at most {self.order - 1} counts, none negative: for bigrams, trigrams, ...")
        if self.compound_counts and not self.compounds:
            raise InputError("compound_counts needs compounds = true")
        if len(self.compound_counts) > 4 or min(self.compound_counts, default=1) < 1:
            raise InputError("compound_counts are at most four counts above 0: for 2, 3, 4 and 5 words")
        for name in self.classes:
            if not name.replace("-", "").replace("_", "").isalnum():
                raise InputError(f"the class name {name!r} may hold only letters, digits, - and _")

    @property
    def files(self) -> list[Path]:
        return [*self.word_lists, *self.classes.values()]

    def as_table(self) -> dict[str, Any]:
        """Return the settings stored in `model.json`, which exclude paths."""
        return {key: value for key, value in vars(self).items() if key not in ("word_lists", "classes")}
