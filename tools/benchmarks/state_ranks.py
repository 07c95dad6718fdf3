"""Time state ranks against gmm-compute-likes, on one core, and check them against its output.

python tools/benchmarks/state_ranks.py MODEL.work
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np

from kaldiwrap.acoustic.adaptation.fmllr import apply_transform
from kaldiwrap.acoustic.gaussians import GmmScorer
from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.acoustic.state_quality import rank_frames
from kaldiwrap.features.store import FeatureStore
from kaldiwrap.formats.archive import ScpIndex, parse_archive
from kaldiwrap.formats.binary import load_matrix
from kaldiwrap.runtime.executor import using_jobs
from kaldiwrap.runtime.process import build_command, run_pipeline


def get_cpu_seconds() -> float:
    return sum(os.times()[:4])


def compare_ranks(work: Path, utterances: int, scratch: Path) -> None:
    step, features = work / "am-sat", FeatureStore(work / "features")
    index, speakers = ScpIndex.load(step / "ali.scp"), ScpIndex.load(step / "trans.scp")
    aligned = dict(index.read_entries(list(index)[:: max(1, len(index) // utterances)]))
    transforms = dict(speakers.read_entries(speakers))
    frames = {
        key: apply_transform(projected, transforms.get(features.utt2spk[key]))
        for key, projected in features.read_projected(aligned, load_matrix(step / "final.mat"))
    }
    ScpIndex.write_archive(scratch / "feats", frames.items())

    start = get_cpu_seconds()
    run_pipeline(build_command("gmm-compute-likes", step / "final.mdl", f"ark:{scratch}/feats", f"ark:{scratch}/likes"))
    middle = get_cpu_seconds()
    model = GmmHmm.load(step / "final.mdl")
    pdfs = model.pdf_of[np.concatenate(list(aligned.values()))]
    joined = np.concatenate(list(parse_archive((scratch / "feats").read_bytes()).values()))
    ranks = rank_frames(GmmScorer(model.gmm), joined, pdfs).ranks
    kaldi_seconds, our_seconds = middle - start, get_cpu_seconds() - middle

    log_likelihoods = np.concatenate(list(parse_archive((scratch / "likes").read_bytes()).values()))
    expected = 1 + (log_likelihoods > log_likelihoods[np.arange(len(pdfs)), pdfs, None]).sum(axis=1)
    print(f"{len(pdfs):,} frames, {log_likelihoods.shape[1]:,} states, {len(model.gmm.weights):,} Gaussians")
    speedup = kaldi_seconds / our_seconds
    print(f"gmm-compute-likes {kaldi_seconds:.2f} CPU s; ranks {our_seconds:.2f} CPU s; {speedup:.1f} times faster")
    print(f"{np.count_nonzero(ranks != expected)} ranks differ, by at most {np.abs(ranks - expected).max()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path, help="the work directory of a model trained with the default schedule")
    parser.add_argument("--utterances", type=int, default=100)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, using_jobs(1):
        compare_ranks(options.work, options.utterances, Path(name))
