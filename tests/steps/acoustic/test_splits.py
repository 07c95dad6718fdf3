import itertools
import random
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.steps.data_dir import StepDataDir, compute_split_bounds


def test_speaker_with_many_utterances_gets_a_separate_job():
    assert compute_split_bounds([10, 1, 1, 1, 1, 1], 2) == [0, 1, 6]
    assert compute_split_bounds([1, 1, 1, 1, 1], 2) == [0, 3, 5]


@given(st.lists(st.integers(1, 500), min_size=1, max_size=60), st.data())
def test_every_job_gets_a_speaker(sizes, data):
    num_jobs = data.draw(st.integers(1, len(sizes)))
    bounds = compute_split_bounds(sizes, num_jobs)
    assert (bounds[0], bounds[-1], len(bounds)) == (0, len(sizes), num_jobs + 1)
    assert all(first < end for first, end in itertools.pairwise(bounds))


def test_split_matches_split_scp(run_kaldi_script, write_files):
    generator = random.Random(0)
    for _ in range(40):
        sizes = [int(generator.paretovariate(0.8)) % 60 + 1 for _ in range(generator.randint(2, 40))]
        rows = [
            f"s{speaker:02}-{number:02} s{speaker:02}" for speaker, size in enumerate(sizes) for number in range(size)
        ]
        write_files("data", {"utt2spk": rows, "feats.scp": []})
        parts = [f"part{job}" for job in range(generator.randint(1, min(len(sizes), 12)))]
        run_kaldi_script(f"utils/split_scp.pl --utt2spk=data/utt2spk data/utt2spk {' '.join(parts)}")
        actual = [list(split.utt2spk) for split in StepDataDir.open(Path("data")).split_into_jobs(len(parts))]
        assert actual == [Path(part).read_text().split()[::2] for part in parts]
