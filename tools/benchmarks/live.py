"""The latency of a loaded recogniser, and of the server under many concurrent calls.

    python tools/benchmarks/live.py MODEL TEST.tsv --calls 40

The corpus's utterances are distributed over the calls, with a second of faint noise after each, and sent over
loopback in real time, 100 ms at a time. Latency runs from when the chunk that holds an endpoint is due to
when that utterance's final result arrives.
"""

import argparse
import asyncio
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from websockets.asyncio.client import connect

from kaldiwrap import Recognizer, audio
from kaldiwrap.corpus import read_corpus, spoken_words
from kaldiwrap.scoring.wer import count_errors

RATE = 8000
CHUNK_SAMPLES = 800


def time_api(model, clips):
    latencies = []
    with Recognizer(model) as recognizer:
        for samples in [clip for clip in clips if 1.7 <= len(clip) / RATE <= 2.3] * 2:
            started = time.perf_counter()
            recognizer.transcribe(samples, RATE)
            latencies.append(1000 * (time.perf_counter() - started))
    print(f"API, {len(latencies) - 1} calls on about 2 s: median {np.median(latencies[1:]):.0f} ms")


async def simulate_call(address, clips, start):
    """Return the hypothesis words, and the latency of each final result in milliseconds."""
    gap = np.random.default_rng(0).normal(0, 1e-4, RATE)
    pcm = (np.concatenate([segment for clip in clips for segment in (clip, gap)]) * 32767).astype("<i2")
    words, latencies = [], []
    async with connect(address, proxy=None, ping_interval=None) as connection:
        for offset in range(0, len(pcm), CHUNK_SAMPLES):
            deadline = start + offset / RATE
            await asyncio.sleep(deadline - time.monotonic())
            await connection.send(pcm[offset : offset + CHUNK_SAMPLES].tobytes())
            if text := json.loads(await connection.recv()).get("text"):
                words += text.split()
                latencies.append(1000 * (time.monotonic() - deadline))
        await connection.send('{"eof" : 1}')
        words += json.loads(await connection.recv())["text"].split()
    return words, latencies


async def simulate_calls(address, assignments):
    now = time.monotonic()
    return await asyncio.gather(
        *(
            simulate_call(address, assignment, now + 1 + index / len(assignments))
            for index, assignment in enumerate(assignments)
        )
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--calls", type=int, default=40)
    options = parser.parse_args()
    speech = sorted(spoken_words(read_corpus([options.corpus]))[0], key=lambda item: -item.utterance.seconds)
    clips = [audio.load(item.utterance.audio, RATE) for item in speech]
    time_api(options.model, clips)

    assignments = [[] for _ in range(options.calls)]
    for index in range(len(clips)):  # Assign to the shortest call, so that all last about as long.
        min(assignments, key=lambda assignment: sum(len(clips[assigned]) + RATE for assigned in assignment)).append(
            index
        )
    serve = [sys.executable, "-m", "kaldiwrap", "serve", options.model, "--port", "0"]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = server.stderr.readline().split()[-1]
            results = asyncio.run(
                simulate_calls(address, [[clips[index] for index in assignment] for assignment in assignments])
            )
        finally:
            server.terminate()
    references = [[word.spelling for index in assignment for word in speech[index].words] for assignment in assignments]
    errors = sum(
        count_errors(reference, hypothesis).total
        for reference, (hypothesis, _) in zip(references, results, strict=True)
    )
    median, percentile_95 = np.percentile([latency for _, latencies in results for latency in latencies], [50, 95])
    print(f"Server, {options.calls} calls: median {median:.0f} ms, 95th percentile {percentile_95:.0f} ms")
    print(f"        {100 * errors / sum(map(len, references)):.1f}% WER")


if __name__ == "__main__":
    main()
