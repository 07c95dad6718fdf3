"""A Kaldi data directory as the steps read it: per-job splits, features and transcripts."""

import itertools
import logging
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from kaldiwrap.corpus.datadir import DataDir
from kaldiwrap.errors import InputError, ToolError
from kaldiwrap.formats.archive import ArchiveEntry, read_archive
from kaldiwrap.formats.kaldi_text import read_pairs
from kaldiwrap.formats.keyed_table import find_key_line, read_numbered_table
from kaldiwrap.lang.directory import Lang
from kaldiwrap.runtime.process import build_command, encode_text_archive, open_pipeline, run_pipeline
from kaldiwrap.steps.directories import require_files

logger = logging.getLogger(__name__)

NO_FEATURES = "has no features, or its speaker no statistics in cmvn.scp"
Transcripts = Mapping[str, Sequence[int]]  # Word ids by utterance.
_WORD = re.compile(r"\S+", re.ASCII)
_normalise_nfc = partial(unicodedata.normalize, "NFC")  # As `text` is normalised when it is read.


@dataclass(frozen=True)
class DataSplit:
    """One job's utterances. `feature_specifiers` has their values in `feats.scp`."""

    data_directory: Path
    job_number: int
    spk2utt: Mapping[str, Sequence[str]]
    feature_specifiers: Mapping[str, str]

    @property
    def utt2spk(self) -> dict[str, str]:
        return {key: speaker for speaker, keys in self.spk2utt.items() for key in keys}

    def read_normalised_features(
        self, cmvn: Mapping[str, str], keys: Iterable[str] | None = None
    ) -> Iterator[ArchiveEntry]:
        """Yield the output of `apply-cmvn`, which reads every kind of rxfilename and of compression."""
        specifiers = self.feature_specifiers
        rows = [[key, specifiers[key]] for key in (self.utt2spk if keys is None else keys) if key in specifiers]
        tables = f"scp:{self.data_directory / 'cmvn.scp'}", "scp:-", "ark:-"
        command = build_command("apply-cmvn", *tables, utt2spk=f"ark:{self.data_directory / 'utt2spk'}", **cmvn)
        with open_pipeline(command.allow_empty_output(), stdin=encode_text_archive(rows)) as output:
            yield from (entry for entry in read_archive(output) if len(entry[1]))


class StepDataDir(DataDir):
    """Kaldi's programs read the files too, so they must already be sorted."""

    @classmethod
    def open(cls, directory: Path, *required_files: str) -> StepDataDir:
        path = require_files(directory, "data", "utt2spk", *required_files) / "utt2spk"
        data = cls(path.parent, {"utt2spk": read_pairs(path)})
        if not data.utt2spk:
            raise InputError("lists no utterances", path)
        unsorted = (key for previous_key, key in itertools.pairwise(data.utt2spk) if key < previous_key)
        if key := next(unsorted, None) or data.find_speaker_order_violation():
            message = f"Kaldi needs both utterances and speakers sorted, and {key} is out of order"
            raise InputError(f"{message}; fix the directory with `kaldiwrap data fix`", path, find_key_line(path, key))
        return data

    def read_raw_table(self, name: str) -> dict[str, str]:
        """Read a table for Kaldi's programs without Unicode normalisation, since it may hold paths."""
        rows = (line.split(maxsplit=1) for line in (self.directory / name).read_bytes().splitlines())
        return {row[0].decode(errors="replace"): os.fsdecode(row[1].strip()) for row in rows if len(row) > 1}

    @cached_property
    def feature_dim(self) -> int:
        try:
            return int(run_pipeline(build_command("feat-to-dim", f"scp:{self.directory / 'feats.scp'}", "-")))
        except ToolError as error:
            message = "its first entry cannot be read; run from the recipe's directory, or make the features again"
            raise error.to_input_error(message, self.directory / "feats.scp") from error

    def split_into_jobs(self, num_jobs: int) -> list[DataSplit]:
        """Split by speaker exactly as `utils/split_data.sh` does, since Kaldi's scripts assume so for `ali.N.gz`."""
        if num_jobs > len(self.spk2utt):
            logger.info("There are only %d speakers, so there will be as many jobs", len(self.spk2utt))
        speakers = list(self.spk2utt.items())
        bounds = compute_split_bounds([len(keys) for _, keys in speakers], min(num_jobs, len(speakers)))
        specifiers, splits = self.read_raw_table("feats.scp"), []
        for job_number, (start, end) in enumerate(itertools.pairwise(bounds), 1):
            spk2utt = dict(speakers[start:end])
            job_specifiers = {key: specifiers[key] for keys in spk2utt.values() for key in keys if key in specifiers}
            splits.append(DataSplit(self.directory, job_number, spk2utt, job_specifiers))
        return splits

    def read_transcripts(self, lang: Lang) -> dict[str, list[int]]:
        """Return word ids by utterance. OOV words become the id in `oov.int`, as in Kaldi."""
        ids = {_normalise_nfc(word): word_id for word, word_id in lang.word_ids.items()}
        oov_id, *_ = lang.read_ids("oov.int")
        original_keys = {_normalise_nfc(key): key for key in self.utt2spk}
        texts = read_numbered_table(self.directory / "text")
        transcripts = {
            original_keys[key]: _WORD.findall(text) for key, (text, _) in texts.items() if key in original_keys
        }
        counts = Counter(word for words in transcripts.values() for word in words)
        if oov_counts := Counter({word: count for word, count in counts.items() if word not in ids}):
            examples = ", ".join(word for word, _ in oov_counts.most_common(3))
            words_path = lang.directory / "words.txt"
            message = f"{oov_counts.total():,} of its {counts.total():,} words are not in {words_path}"
            if 2 * oov_counts.total() > counts.total():
                raise InputError(f"{message}, such as {examples}; check their case", self.directory / "text")
            logger.warning("%s: %s, such as %s", self.directory / "text", message, examples)
        return {key: [ids.get(word, oov_id) for word in transcripts[key]] for key in sorted(transcripts)}


def compute_split_bounds(utterance_counts: Sequence[int], num_jobs: int) -> list[int]:
    """Return `bounds`, such that job `n` has speakers [`bounds[n]`, `bounds[n + 1]`) of `utterance_counts`.

    Jobs start with equal numbers of speakers. Boundary speakers then move to a neighbouring job for as long as
    that reduces the difference between the two jobs' utterance counts.
    """
    bounds = [-(-job * len(utterance_counts) // num_jobs) for job in range(num_jobs + 1)]
    totals = [sum(utterance_counts[bounds[job] : bounds[job + 1]]) for job in range(num_jobs)]

    def move_speaker(source: int, target: int) -> bool:
        boundary, step = max(source, target), target - source
        size = utterance_counts[bounds[boundary] - (step > 0)]
        if size >= totals[source] - totals[target]:
            return False
        bounds[boundary] -= step
        totals[source] -= size
        totals[target] += size
        return True

    pairs = [(job, other) for job in range(num_jobs) for other in (job + 1, job - 1) if 0 <= other < num_jobs]
    while sum(move_speaker(*pair) for pair in pairs):
        pass
    return bounds
