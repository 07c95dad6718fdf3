"""The interface of acoustic scorers, which compute the decoder's log-likelihoods, and their combinators."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from kaldiwrap.formats.binary import Floats, Ints


class AcousticScorer(Protocol):
    @property
    def num_pdfs(self) -> int: ...

    def compute_log_likelihoods(self, features: Floats, frame_indices: Ints | None = None) -> Floats:
        """Score consecutive frames, (num_frames, feature_dim), into a new array, (num_frames, num_pdfs).

        With `frame_indices`, only those rows are returned. Each row may be offset by a constant.
        """


@dataclass(frozen=True)
class ColumnScorer:
    """Gives `scorer` only some `columns` of the features."""

    scorer: AcousticScorer
    columns: slice

    @property
    def num_pdfs(self) -> int:
        return self.scorer.num_pdfs

    def compute_log_likelihoods(self, features: Floats, frame_indices: Ints | None = None) -> Floats:
        return self.scorer.compute_log_likelihoods(features[:, self.columns], frame_indices)


@dataclass(frozen=True)
class WeightedSumScorer:
    """`terms` pairs each scorer with its weight."""

    terms: Sequence[tuple[float, AcousticScorer]]

    @property
    def num_pdfs(self) -> int:
        return self.terms[0][1].num_pdfs

    def compute_log_likelihoods(self, features: Floats, frame_indices: Ints | None = None) -> Floats:
        total, *others = (
            weight * scorer.compute_log_likelihoods(features, frame_indices) for weight, scorer in self.terms
        )
        return sum(others, total)
