"""Recognition against faster-whisper, as whole commands on the same recordings and cores.

    python tools/benchmarks/whisper_peer.py MODEL TEST.tsv PEER_PYTHON PEER_MODEL

PEER_PYTHON has faster-whisper, and PEER_MODEL is whisper-base as ct2-transformers-converter writes it.
The peer runs in int8 with greedy search and no retries, and is told each recording's language. It is
given decoded samples, in the band of MODEL's sample rate.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from measuring import KALDIWRAP, measure

from kaldiwrap.audio.reading import load, resample_audio
from kaldiwrap.corpus import read_corpus, spoken_words, write_table
from kaldiwrap.model.manifest import Manifest
from kaldiwrap.scoring.tables import format_markdown_table, format_with_interval
from kaldiwrap.scoring.wer import ErrorRate, count_errors
from kaldiwrap.text.normalize import normalize

PEER_SCRIPT = """
import json, os, sys, faster_whisper, numpy
from concurrent.futures import ThreadPoolExecutor
cores = os.process_cpu_count()
model = faster_whisper.WhisperModel(sys.argv[1], compute_type="int8", cpu_threads=1, num_workers=cores)
def transcribe(job):
    samples, language = numpy.load(job[0]), job[1]
    segments, _ = model.transcribe(samples, language, beam_size=1, temperature=0, without_timestamps=True)
    return " ".join(segment.text for segment in segments)
with open(sys.argv[2]) as jobs, ThreadPoolExecutor(cores) as pool:
    print(json.dumps(list(pool.map(transcribe, json.load(jobs)))))
"""


def compare_with_peer(model, corpus, peer_python, peer_model, every, scratch):
    speech = spoken_words(read_corpus([corpus]))[0][::every]
    utterances, output = [item.utterance for item in speech], scratch / "output"
    write_table(utterances, scratch / "test.tsv")
    sample_rate, jobs = Manifest.load(model).front_end.sample_rate, []
    for index, utterance in enumerate(utterances):
        np.save(
            path := scratch / f"{index}.npy", resample_audio(load(utterance.audio, sample_rate), sample_rate, 16_000)
        )
        jobs.append((str(path), utterance.language.partition("-")[0]))
    (scratch / "jobs.json").write_text(json.dumps(jobs))

    our_cost = measure([*KALDIWRAP, "transcribe", model, scratch / "test.tsv", "--format", "json"], output=output)
    our_texts = [json.loads(line)["text"] for line in output.read_bytes().splitlines()]
    peer_cost = measure([peer_python, "-c", PEER_SCRIPT, peer_model, scratch / "jobs.json"], output=output)
    results = {"kaldiwrap": (our_cost, our_texts), "faster-whisper": (peer_cost, json.loads(output.read_bytes()))}

    def format_row(name):
        cost, texts = results[name]
        hypotheses = (normalize(text, utterance.language) for text, utterance in zip(texts, utterances, strict=True))
        rate = ErrorRate.from_counts(
            [
                count_errors([word.spelling for word in item.words], [word.spelling for word in hypothesis])
                for item, hypothesis in zip(speech, hypotheses, strict=True)
            ]
        )
        cpu_per_second = cost.cpu / sum(utterance.seconds for utterance in utterances)
        return [name, cost, f"{cpu_per_second:.3f}", format_with_interval(rate.wer, rate.interval)]

    print(format_markdown_table(["", "Cost", "CPU s for each second", "WER"], map(format_row, results)))
    print(f"\nCPU ratio on {len(utterances)} recordings: {peer_cost.cpu / our_cost.cpu:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("model", "corpus", "peer_python", "peer_model"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take one recording in N")
    with tempfile.TemporaryDirectory() as directory:
        compare_with_peer(**vars(parser.parse_args()), scratch=Path(directory))
