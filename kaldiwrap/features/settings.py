"""The `[front_end]` table of the training settings."""

from dataclasses import dataclass, replace

from kaldiwrap.errors import InputError
from kaldiwrap.features.front_end import TELEPHONE_RATE, FrontEnd
from kaldiwrap.formats.settings import bounded_field


@dataclass(frozen=True)
class FrontEndSettings:
    cdcn: bool = False
    cdcn_codewords: int = bounded_field(128, 8, 1024)
    energy: bool = False
    zero_crossings: bool = False

    def __post_init__(self) -> None:
        if self.cdcn_codewords.bit_count() != 1:
            raise InputError(f"cdcn_codewords must be a power of two, not {self.cdcn_codewords}")

    def build_front_end(self, sample_rate: int) -> FrontEnd:
        return replace(
            FrontEnd.for_rate(sample_rate),
            energy=self.energy,
            zero_crossings=self.zero_crossings,
            cdcn_codewords=self.cdcn_codewords if self.cdcn else 0,
        )

    def get_lda_input_dim(self, spliced: bool) -> int:
        """Return the dimension of spliced frames, or else of deltas. It does not depend on the sample rate."""
        return len(self.build_front_end(TELEPHONE_RATE).build_lda_input_matrix(spliced))
