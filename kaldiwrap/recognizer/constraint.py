"""Phrase lists and JSGF grammars that replace the model's language model."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike

from kaldiwrap.errors import InputError

File = str | PathLike[str]
MAX_STRICTNESS = 3


@dataclass(frozen=True)
class Constraint:
    """A phrase list (a file, or a list of phrases) or a JSGF file. With neither, decoding is unconstrained.

    Out-of-grammar speech gives no words unless `reject` is off; a `strictness` above 0 rejects more, below 0 less.
    The pronunciations in `lexicons` override the model's.
    """

    phrases: File | Sequence[str] | None = None
    grammar: File | None = None
    rule: str | None = None
    reject: bool = True
    strictness: float = 0
    lexicons: Sequence[File] = ()

    def __post_init__(self) -> None:
        if self.phrases is not None and self.grammar is not None:
            raise InputError("give phrases or a grammar, not both")
        if self.rule and self.grammar is None:
            raise InputError(f"rule {self.rule!r} needs a grammar")
        if not self and (self.lexicons or self.strictness or not self.reject):
            raise InputError("lexicons, reject and strictness need phrases or a grammar")
        if not -MAX_STRICTNESS <= self.strictness <= MAX_STRICTNESS:
            raise InputError(f"strictness must be from -{MAX_STRICTNESS} to {MAX_STRICTNESS}, not {self.strictness}")

    def __bool__(self) -> bool:
        return self.phrases is not None or self.grammar is not None
