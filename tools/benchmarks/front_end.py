"""CPU time on one core: CDCN over a corpus, and HDA for 2,500 classes of 117 dimensions."""

import argparse
import time
from pathlib import Path

import numpy as np

from kaldiwrap.acoustic.gaussians import SortedFrames
from kaldiwrap.acoustic.hda import estimate_hda
from kaldiwrap.corpus import read_corpus
from kaldiwrap.features.cdcn import Cdcn, learn_codebook
from kaldiwrap.features.front_end import FRAMES_PER_SECOND, FrontEnd
from kaldiwrap.features.settings import FrontEndSettings
from kaldiwrap.features.store import compute_temporary_features
from kaldiwrap.runtime.executor import using_jobs

NUM_CLASSES = 2500
FRAMES_PER_CLASS = 200
INPUT_DIM = 117
OUTPUT_DIM = 39


def time_cdcn(corpus: Path) -> None:
    front_end = FrontEnd.for_rate(8000)
    with compute_temporary_features(front_end, read_corpus([corpus], transcribed=False).utterances) as (features, _):
        utterances = [cepstra for _, cepstra in features.read_normalised(features.num_frames)]
    codebook = learn_codebook(np.concatenate(utterances), FrontEndSettings().cdcn_codewords)
    started, cdcn = time.process_time(), Cdcn(codebook, front_end.cosine_transform())
    for cepstra in utterances:
        cdcn.restore(cepstra, cdcn.estimate(cepstra))
    speed = sum(map(len, utterances)) / FRAMES_PER_SECOND / (time.process_time() - started)
    print(f"CDCN: {speed:.0f} times faster than real time")


def time_hda() -> None:
    random = np.random.default_rng(0)
    frames = random.standard_normal((NUM_CLASSES, FRAMES_PER_CLASS, INPUT_DIM), np.float32)
    frames *= random.lognormal(0, 0.4, (NUM_CLASSES, 1, INPUT_DIM))
    frames += random.normal(size=(NUM_CLASSES, 1, INPUT_DIM)) * np.geomspace(1, 0.1, INPUT_DIM)
    started = time.process_time()
    estimate_hda(SortedFrames(frames.reshape(-1, INPUT_DIM), np.full(NUM_CLASSES, FRAMES_PER_CLASS)), OUTPUT_DIM)
    print(f"HDA: {time.process_time() - started:.1f} s for {NUM_CLASSES} classes of {FRAMES_PER_CLASS} frames")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    with using_jobs(1):
        time_cdcn(parser.parse_args().corpus)
        time_hda()
