"""The settings table `[network]`."""

from dataclasses import dataclass

from kaldiwrap.formats.settings import bounded_field
from kaldiwrap.nnet.tdnn import MAX_DEPTH, MAX_WIDTH


@dataclass(frozen=True)
class NetworkSettings:
    """By default, `width`, `examples` and `augmentation_minutes` scale with the amount of speech."""

    depth: int = bounded_field(2, 0, MAX_DEPTH)
    width: int = bounded_field(0, 0, MAX_WIDTH)
    examples: int = bounded_field(0, 0, 10**10)
    disturbance: float = bounded_field(1.0, 0, 3)  # The scale of feature augmentation.
    augmentation_minutes: float | None = bounded_field(None, 0, 1e6)
    encoder_layers: int = bounded_field(0, 0, 64)

    def get_width(self, hours: float) -> int:
        return self.width or 32 * round(min(max(10 * hours**0.12, 4), 16))

    def get_example_count(self, hours: float) -> int:
        return self.examples or round(3.6e5 * hours**0.75)

    def get_augmentation_seconds(self, hours: float) -> float:
        minutes = min(15 * hours, 8) if self.augmentation_minutes is None else self.augmentation_minutes
        return 60 * minutes
