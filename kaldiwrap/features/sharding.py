"""Sharding of per-utterance work across a cluster's workers, without splitting any speaker."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

from kaldiwrap.features.store import FeatureStore
from kaldiwrap.runtime.executor import current_cluster, distributed_map
from kaldiwrap.runtime.jobs import split_evenly

type ShardJob[Result] = Callable[[FeatureStore, Sequence[str]], Iterable[Result]]

_SHARD_FRAMES = 60_000


def map_speaker_shards[Result](job: ShardJob[Result], features: FeatureStore, keys: Sequence[str]) -> Iterator[Result]:
    """Yield one result per key, in order. `job` gets keys grouped by speaker (all, if there is no cluster)."""
    speakers = [sorted(speaker_keys) for speaker_keys in features.group_by_speaker(keys).values()]

    def count_frames(shard_keys: Iterable[str]) -> int:
        return sum(features.num_frames[key] for key in shard_keys)

    if cluster := current_cluster.get():
        num_shards = max(cluster.size, math.ceil(count_frames(keys) / _SHARD_FRAMES))
        shards = [list(chain(*group)) for group in split_evenly(speakers, count_frames, num_shards)]
        tasks = ((features.select_subset(shard), shard) for shard in shards)
        results: Iterable[Result] = chain.from_iterable(distributed_map(partial(_run_shard, job), tasks))
    else:
        results = job(features, list(chain.from_iterable(speakers)))
    keyed_results, buffered = zip(chain.from_iterable(speakers), results, strict=True), dict[str, Result]()
    for key in keys:
        while key not in buffered:
            buffered.update([next(keyed_results)])
        yield buffered.pop(key)


def _run_shard[Result](job: ShardJob[Result], shard: tuple[FeatureStore, Sequence[str]]) -> list[Result]:
    return list(job(*shard))
