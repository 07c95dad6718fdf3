"""Multi-pass decoding: two-pass fMLLR, then unsupervised MLLR and MAP, and optionally per-segment MLLR."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, zip_longest
from typing import NamedTuple

from kaldiwrap.decoding.acoustic_model import AcousticModel, FeatureSegment
from kaldiwrap.decoding.fmllr import MAX_FMLLR_FRAMES, TwoPassFmllr
from kaldiwrap.decoding.gmm_model import GmmAcousticModel, SpeakerAdaptedModel
from kaldiwrap.decoding.lattice import DecodingWeights, Lattice
from kaldiwrap.decoding.lattice_decoder import LatticeDecoder
from kaldiwrap.decoding.unsupervised_adaptation import (
    AdaptedDecodeResult,
    estimate_speaker_models,
    rescore_with_adaptation,
)
from kaldiwrap.features.speaker_groups import compute_shuffle_key
from kaldiwrap.features.store import FeatureStore
from kaldiwrap.formats.binary import Floats, Ints
from kaldiwrap.runtime.jobs import JobGroup, parallel_imap

_MIN_TWO_PASS_FRAMES = 500  # With fewer, a second pass gains nothing.
_MAX_BUFFERED_ARCS = 200_000  # A speaker's lattices are buffered, and mismatched speech makes them very large.

_RedecodingTask = tuple[AdaptedDecodeResult, SpeakerAdaptedModel | None]  # With None, the result is unchanged.


class DecodeResult(NamedTuple):
    """`lattice` is None if the decoder found no path."""

    segment: FeatureSegment
    lattice: Lattice | None


def decode_utterances(
    acoustic_model: AcousticModel,
    decoder: LatticeDecoder,
    weights: DecodingWeights,
    features: FeatureStore,
    keys: Sequence[str],
    mllr: bool = False,
    adapt: bool = True,
) -> Iterator[DecodeResult]:
    """Yield a result for each segment of `keys`, speaker by speaker. `mllr` and `adapt` apply only to a GMM."""

    def decode_unadapted(segment: FeatureSegment) -> DecodeResult:
        return DecodeResult(segment, acoustic_model.decode_frames(decoder, segment.frames))

    keys_by_speaker = features.group_by_speaker(keys).values()
    if not isinstance(acoustic_model, GmmAcousticModel):
        segments = acoustic_model.read_segments(features, chain.from_iterable(keys_by_speaker))
        yield from parallel_imap(decode_unadapted, segments)
        return

    def run_first_pass(speaker_keys: list[str]) -> Iterator[tuple[FeatureSegment, SpeakerAdaptedModel]]:
        fmllr = estimate_first_pass_fmllr(acoustic_model, decoder, weights, features, speaker_keys) if adapt else None
        speaker_model = acoustic_model.get_speaker_model(fmllr)
        return ((segment, speaker_model) for segment in acoustic_model.read_segments(features, speaker_keys))

    def decode_segment(task: tuple[FeatureSegment, SpeakerAdaptedModel]) -> AdaptedDecodeResult:
        segment, model = task
        return AdaptedDecodeResult(segment, acoustic_model.decode_adapted(decoder, segment.frames, model), model)

    def decode_again(task: _RedecodingTask) -> AdaptedDecodeResult:
        previous, model = task
        return result if model and (result := decode_segment((previous.segment, model))).lattice else previous

    def adapt_gmms(batch: list[AdaptedDecodeResult]) -> Iterable[_RedecodingTask]:
        return zip_longest(batch, estimate_speaker_models(acoustic_model, weights, batch, update_fmllr=True))

    def decode_with_mllr(result: AdaptedDecodeResult) -> AdaptedDecodeResult:
        segment, lattice, speaker_model = result
        if not lattice or not lattice.find_best_words(weights):
            return result
        alignment = lattice.find_best_alignment(weights)
        return decode_again((result, acoustic_model.apply_mllr(segment.frames, speaker_model, alignment)))

    with JobGroup() as jobs:  # One group, so that the passes overlap on different speakers.
        tasks = jobs.iter_results(run_first_pass, keys_by_speaker)
        results = jobs.iter_results(decode_segment, chain.from_iterable(tasks))
        if adapt and decoder.options.revisions:
            rescore = partial(rescore_with_adaptation, acoustic_model, decoder, weights)
            results = chain.from_iterable(jobs.iter_results(rescore, _group_by_speaker(results, features)))
            for _ in range(decoder.options.revisions - 1):
                adapted_tasks = jobs.iter_results(adapt_gmms, _group_by_speaker(results, features))
                results = jobs.iter_results(decode_again, chain.from_iterable(adapted_tasks))
        for segment, lattice, _ in jobs.iter_results(decode_with_mllr, results) if mllr else results:
            yield DecodeResult(segment, lattice)


def estimate_first_pass_fmllr(
    acoustic_model: GmmAcousticModel,
    decoder: LatticeDecoder,
    weights: DecodingWeights,
    features: FeatureStore,
    keys: Sequence[str],
) -> Floats | None:
    """Estimate a transform from a sample of one speaker's `keys`, or return None if there is too little speech."""
    if not acoustic_model.has_fmllr or sum(features.num_frames[key] for key in keys) < _MIN_TWO_PASS_FRAMES:
        return None
    sample = {str(index): frames for index, frames in enumerate(sample_segments(acoustic_model, features, keys))}
    fmllr = TwoPassFmllr(acoustic_model, dict.fromkeys(sample, ""), lambda keys: ((key, sample[key]) for key in keys))

    def align_segment(key: str) -> Ints | None:
        if not decoder.options.first_passes:
            return acoustic_model.decode_first_pass(decoder, sample[key])
        speaker_model = acoustic_model.get_speaker_model(fmllr.get_transform(key))
        lattice = acoustic_model.decode_adapted(decoder, sample[key], speaker_model)
        return lattice.find_best_alignment(weights) if lattice else None

    def align_segments(keys: list[str]) -> dict[str, Ints]:
        return {key: ids for key in keys if (ids := align_segment(key)) is not None and len(ids)}

    for _ in range(decoder.options.first_passes or 1):
        fmllr.run_first_pass(align_segments, list(sample))
    return fmllr.transforms.get("")


def sample_segments(acoustic_model: GmmAcousticModel, features: FeatureStore, keys: Iterable[str]) -> Iterator[Floats]:
    """Yield the features of speech segments of `keys`, in pseudo-random order, up to `MAX_FMLLR_FRAMES`."""
    num_frames = 0
    for _, _, frames in acoustic_model.read_segments(features, sorted(keys, key=compute_shuffle_key)):
        if len(frames):
            yield frames
        if (num_frames := num_frames + len(frames)) >= MAX_FMLLR_FRAMES:
            return


def _group_by_speaker(
    results: Iterable[AdaptedDecodeResult], features: FeatureStore
) -> Iterator[list[AdaptedDecodeResult]]:
    """Yield batches of one speaker's consecutive results, limited by `_MAX_BUFFERED_ARCS`."""
    batch, num_arcs = list[AdaptedDecodeResult](), 0
    for result in results:
        is_new_speaker = batch and features.utt2spk[result.get_key()] != features.utt2spk[batch[0].get_key()]
        if is_new_speaker or num_arcs > _MAX_BUFFERED_ARCS:
            yield batch
            batch, num_arcs = [], 0
        batch.append(result)
        num_arcs += len(result.lattice.arcs) if result.lattice else 0
    if batch:
        yield batch
