import hashlib
import random
import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiwrap.scoring.wer import align_words, count_errors, mark_correct_words

words = st.lists(st.sampled_from("abc"), max_size=12)


# The digest of sclite 2.4.10's counts for `generate_pairs()`, for machines without sclite.
SCLITE_DIGEST = "cb29736e38359ab621a60f62165bfd1e2b2c0e8668af14a61b7f4c21440a40eb"


def generate_pairs():
    """Generate word sequence pairs: a five-word vocabulary causes many ties, and long pairs span several blocks."""
    draw_uniform = random.Random(0).random  # The only method whose sequence is stable across Python releases.
    return [
        [["abcde"[int(5 * draw_uniform())] for _ in range(int((limit + 1) * draw_uniform()))] for _ in range(2)]
        for limit in [12] * 3000 + [700] * 4
    ]


def compute_digest(counts):
    return hashlib.sha256(" ".join(str(count) for row in counts for count in row).encode()).hexdigest()


def test_error_counts_match_sclite():
    assert compute_digest(count_errors(*pair)[1:] for pair in generate_pairs()) == SCLITE_DIGEST


@pytest.mark.skipif(not shutil.which("sctk"), reason="NIST's sctk is not installed")
def test_recorded_digest_matches_installed_sclite(tmp_path):
    for side, name in enumerate(["ref", "hyp"]):
        (tmp_path / name).write_text("".join(f"{' '.join(p[side])} (s_{n})\n" for n, p in enumerate(generate_pairs())))
    options = ["-r", "ref", "trn", "-h", "hyp", "trn", "-i", "spu_id", "-o", "pra", "stdout"]
    output = subprocess.check_output(["sctk", "sclite", *options], cwd=tmp_path, text=True)
    rows = re.findall(r"id: \(s_(\d+)\)\nScores: \(#C #S #D #I\) \d+ (.*)", output)
    assert compute_digest(counts.split() for _, counts in sorted(rows, key=lambda row: int(row[0]))) == SCLITE_DIGEST


@given(words, words)
def test_alignment_preserves_both_sequences(reference, hypothesis):
    pairs = align_words(reference, hypothesis)
    assert [word for word, _ in pairs if word] == reference
    assert [word for _, word in pairs if word] == hypothesis


def test_example_alignment():
    pairs = align_words(["call", "the", "front", "desk"], ["call", "front", "disk", "now"])
    assert pairs == [("call", "call"), ("the", None), ("front", "front"), (None, "disk"), ("desk", "now")]
    assert mark_correct_words(pairs) == [True, True, False, False]
