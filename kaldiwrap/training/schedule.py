"""The training schedule: the settings of each step, and their validation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from kaldiwrap.errors import InputError
from kaldiwrap.formats.settings import bounded_field
from kaldiwrap.training.gaussian_allocation import MAX_GAUSSIANS_PER_STATE, GaussianAllocation
from kaldiwrap.training.tying import CodebookSettings


@dataclass(frozen=True)
class TrainingStep:
    """`realign`, `mllt` and `fmllr` list the EM passes, counted from 1, before which each update runs.

    `leaves` and `gaussians` are totals; at 0 they scale with the amount of speech, times `size`.
    `reject` excludes, from this step on, utterances whose mismatch is this many deviations above their group's.
    """

    passes: int = bounded_field(10, 1, 1000)
    new_tree: bool = False
    lda_dimension: int = bounded_field(0, 0, 1000)  # `Settings` checks it against the input dimension.
    lda_input: Literal["spliced", "deltas"] = "spliced"
    hda: Literal["off", "states", "gaussians"] = "off"
    realign: tuple[int, ...] = ()
    mllt: tuple[int, ...] = ()
    fmllr: tuple[int, ...] = ()
    growth_passes: int = bounded_field(0, 0, 1000)  # The passes that mix up: Kaldi's --max-iter-inc.
    size: float = bounded_field(1.0, 0.001, 100)
    leaves: int = bounded_field(0, 0, 50_000)
    gaussians: int = bounded_field(0, 0, 2_000_000)
    gaussians_per_state: int = bounded_field(0, 0, MAX_GAUSSIANS_PER_STATE)
    quality: GaussianAllocation | None = None
    codebooks: CodebookSettings | None = None
    drop_starved: bool = True  # Kaldi's --remove-low-count-gaussians.
    reject: float = bounded_field(0.0, 0, 1000)
    variance_prior: float = bounded_field(0.0, 0, 10_000)
    share: float = bounded_field(1.0, 0.001, 1)  # The fraction of the data to train on.
    least_minutes: float = bounded_field(0.0, 0, 1e6)  # The minimum duration of that subset.
    prefer_short: bool = False
    beam: float = bounded_field(10.0, 1, 39)

    def __post_init__(self) -> None:
        if any(not 1 <= number <= self.passes for number in (*self.realign, *self.mllt, *self.fmllr)):
            raise InputError(f"realign, mllt and fmllr must list passes from 1 to {self.passes}")
        if self.growth_passes > self.passes:
            raise InputError(f"growth_passes cannot be more than the {self.passes} passes; got {self.growth_passes}")
        if (self.gaussians or self.allocates_per_state) and not (self.growth_passes or self.codebooks):
            raise InputError("a number of Gaussians needs growth_passes to reach it")
        if self.gaussians_per_state and self.quality:
            raise InputError("gaussians_per_state fixes every state's size, so it cannot be combined with quality")
        if self.codebooks and (self.new_tree or self.allocates_per_state):
            raise InputError("codebooks tie the previous step's states: no new_tree, gaussians_per_state or quality")
        if self.lda_dimension and not self.new_tree:
            raise InputError("lda_dimension changes the features, so it needs new_tree = true")
        if not self.lda_dimension and (self.hda != "off" or self.lda_input != "spliced"):
            raise InputError("hda and lda_input need lda_dimension, the number of dimensions to keep")

    @property
    def allocates_per_state(self) -> bool:
        """Whether these settings fix each pdf's mixture size, instead of Kaldi's occupancy rule."""
        return bool(self.gaussians_per_state or self.quality)

    def defer_realignment(self) -> TrainingStep:
        """Drop the realignments in the first half of mixing up, to keep a seed model's better alignments."""
        return replace(self, realign=tuple(number for number in self.realign if number > self.growth_passes / 2))

    def build_continuation(self) -> TrainingStep:
        """Return a short step that continues this one, to include the held-out data."""
        drop_starved = self.drop_starved and not self.allocates_per_state
        return TrainingStep(passes=2, variance_prior=self.variance_prior, drop_starved=drop_starved, beam=self.beam)

    def get_leaf_count(self, hours: float) -> int:
        return self.leaves or max(1, round(self.size * 1200 * hours**0.35))

    def get_gaussian_count(self, hours: float) -> int:
        return self.gaussians or round(self.size * min(7000 * hours**0.55, 9000 * hours))

    def get_subset_seconds(self, total_seconds: float) -> float:
        """Return `share` of the data up to one hour; beyond that, the subset grows as the square root of the data."""
        return max(60 * self.least_minutes, self.share * min(total_seconds, (3600 * total_seconds) ** 0.5))


def validate_schedule(steps: Mapping[str, TrainingStep]) -> None:
    is_adapted = is_tied = False
    for index, (name, step) in enumerate(steps.items()):
        if index == 0 and step.new_tree:
            raise InputError(f"{name} comes first, so it must train monophones, without new_tree")
        if index == 0 and (step.reject or step.quality):
            raise InputError(f"{name} comes first, so it has no model yet for reject or quality to score with")
        if step.codebooks and (index == 0 or (step.codebooks.by == "genone" and not is_tied)):
            requirement = "tied by phone class" if step.codebooks.by == "genone" else "to tie"
            raise InputError(f"{name} needs a step before it, for a model {requirement}")
        is_tied = bool(step.codebooks) or (is_tied and not step.new_tree)
        if is_tied and (step.mllt or step.growth_passes):
            raise InputError(f"{name} has tied mixtures, so it cannot have mllt or growth_passes")
        is_adapted = bool(step.fmllr) or (is_adapted and not step.lda_dimension)
        if is_adapted and step.mllt:
            raise InputError(f"{name} cannot estimate MLLT on features that fMLLR has already adapted")
