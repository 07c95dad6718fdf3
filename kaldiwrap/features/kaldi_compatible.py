"""The feature options of Kaldi's scripts: MFCCs by `mfcc.conf`, CMVN by `apply-cmvn`, then deltas or splicing."""

import math
import re
from dataclasses import dataclass

from kaldiwrap.errors import InputError
from kaldiwrap.formats.settings import bounded_field

_FRAME_MS = 25
_ROUNDING_VARIANCE = 1 / 12  # Of 16-bit quantisation.
_PADDING_SPREAD_DB = 2
_NUMBER_PATTERN = r"-?\d{1,5}(\.\d{0,12})?|-?\.\d{1,12}|\d(\.\d*)?e-\d\d?"
# An allowlist: options come from an untrusted model, and some of compute-mfcc-feats' can run commands.
_ALLOWED_OPTION_PATTERNS = {
    **dict.fromkeys(("raw_energy", "remove_dc_offset", "round_to_power_of_two", "snip_edges"), "true|false"),
    **dict.fromkeys(("preemphasis_coefficient", "energy_floor", "blackman_coeff"), _NUMBER_PATTERN),
    "frame_length": r"([1-9]\d|100)(\.\d{0,12})?",
    "window_type": "hamming|hanning|povey|rectangular|sine|blackman",
}


@dataclass(frozen=True)
class KaldiFeatureOptions:
    """The options of Kaldi's feature programs for which `FrontEnd` has no field, with Kaldi's defaults."""

    others: tuple[str, ...] = ()  # `name=value` options that are passed through to compute-mfcc-feats.
    dither: float = bounded_field(1.0, 0, 1000)
    use_energy: bool = True
    cepstral_lifter: float = bounded_field(22.0, 0, 1000)
    norm_means: bool = True
    norm_vars: bool = False
    left_context: int = bounded_field(4, 0, 50)
    right_context: int = bounded_field(4, 0, 50)
    delta_order: int = bounded_field(2, 0, 4)
    delta_window: int = bounded_field(2, 1, 10)

    def __post_init__(self) -> None:
        for name, _, value in (option.partition("=") for option in self.others):
            if name not in _ALLOWED_OPTION_PATTERNS or not re.fullmatch(_ALLOWED_OPTION_PATTERNS[name], value):
                raise InputError(f"the MFCC option --{name.replace('_', '-')}={value} is not allowed in a model")

    def compute_padding_level_db(self, sample_rate: int) -> float:
        """Return an upper bound on the level of digital silence, whose frames hold only dither."""
        milliseconds = float(dict(option.split("=") for option in self.others).get("frame_length", _FRAME_MS))
        energy = sample_rate * milliseconds / 1000 * (self.dither**2 + _ROUNDING_VARIANCE)
        return 10 * math.log10(energy) + _PADDING_SPREAD_DB
