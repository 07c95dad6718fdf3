"""Frame skipping (variable frame rate): in stationary speech, every second frame is neither scored nor decoded.

This saves up to a fifth of the frames, and gives more weight to the transitions, which distinguish phones.
"""

import numpy as np
from numpy.typing import NDArray

from kaldiwrap.formats.binary import Floats, Ints

_NUM_DIMENSIONS = 12  # LDA puts the discriminative dimensions first; the rest are mostly noise.
_MIN_STEP = 0.5  # A phone needs three frames, so skipping two in a row would delete short phones.
# Mean phone durations and the threshold for each. Fast speech has no redundant frames.
_FRAMES_PER_PHONE = (7.5, 10)
_SKIP_THRESHOLDS = (0, 0.32)


def compute_skip_threshold(phones: Ints, is_speech: NDArray[np.bool_]) -> float:
    """Interpolate the threshold from the speaking rate of the phone alignment `phones`, (num_frames,)."""
    num_phones = int(np.count_nonzero(np.diff(phones, prepend=0)[is_speech]))
    return round(float(np.interp(is_speech.sum() / max(num_phones, 1), _FRAMES_PER_PHONE, _SKIP_THRESHOLDS)), 2)


def select_frame_indices(features: Floats, variances: Floats, skip_threshold: float) -> Ints:
    """Select the first row of `features`, (num_frames, feature_dim), then one per `skip_threshold` of distance.

    Distance is the mean squared difference of consecutive frames, divided by `variances`. 0 disables skipping.
    """
    if not skip_threshold or not len(features):
        return np.arange(len(features))
    distances = (np.diff(features[:, :_NUM_DIMENSIONS], axis=0) ** 2 / variances[:_NUM_DIMENSIONS]).mean(axis=1)
    cumulative_distances = np.clip(distances / skip_threshold, _MIN_STEP, 1).cumsum(dtype=np.float64)
    return np.flatnonzero(np.diff(np.floor(cumulative_distances), prepend=[-1, 0]))
