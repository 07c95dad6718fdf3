"""What the decoding and alignment steps share: a job's features, fMLLR transforms and output files."""

import tempfile
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from pathlib import Path

from kaldiwrap.decoding.fmllr import FirstPass, TwoPassFmllr
from kaldiwrap.decoding.gmm_model import GmmAcousticModel
from kaldiwrap.formats.archive import ArchiveEntry
from kaldiwrap.formats.kaldi_text import write_rows
from kaldiwrap.runtime.executor import distributed_map
from kaldiwrap.steps import job_archives
from kaldiwrap.steps.data_dir import NO_FEATURES, DataSplit
from kaldiwrap.steps.model_dir import FeaturePipeline

_MAX_BATCH_SPEAKERS = 16

JobResult = tuple[list[Path], dict[str, str]]  # The output files, and the reason for each failed utterance.


class AcousticJob:
    """Features are read again for each pass, so that memory does not grow with the size of `split`."""

    def __init__(self, split: DataSplit, pipeline: FeaturePipeline, model: GmmAcousticModel) -> None:
        self._split, self._pipeline, self._model = split, pipeline, model
        self._keys_with_features = set[str]()
        self.directory = Path(tempfile.mkdtemp(dir=model.path.parent.parent))
        self.fmllr = TwoPassFmllr(model, split.utt2spk, self.read_frames, _MAX_BATCH_SPEAKERS)

    def get_path(self, pattern: str) -> Path:
        return self.directory / pattern.format(self._split.job_number)

    def read_frames(self, keys: Iterable[str]) -> Iterator[ArchiveEntry]:
        front_end = self._pipeline.build_front_end(0)
        for key, frames in self._split.read_normalised_features(self._pipeline.cmvn, keys):
            self._keys_with_features.add(key)
            yield key, front_end.splice_frames(frames) @ self._model.lda_matrix.T

    def estimate_fmllr(self, first_pass: FirstPass) -> None:
        """Estimate `fmllr.transforms`, and write them to `trans.N`."""
        num_frames = {key: len(frames) for key, frames in self._split.read_normalised_features(self._pipeline.cmvn)}
        self.fmllr.run_first_pass(first_pass, self.fmllr.select_sample(num_frames))
        path, feature_dim = self.get_path(job_archives.TRANSFORMS), len(self._model.lda_matrix)
        job_archives.write_transforms(path, self._split.spk2utt, self.fmllr.transforms, feature_dim)

    def get_result(self, completed_keys: Container[str], failure_reason: str) -> JobResult:
        paths = map(self.get_path, (job_archives.ALIGNMENTS, job_archives.LATTICES, job_archives.TRANSFORMS))
        failed_keys = (key for key in self._split.utt2spk if key not in completed_keys)
        failures = {key: failure_reason if key in self._keys_with_features else NO_FEATURES for key in failed_keys}
        return [path for path in paths if path.exists()], failures


def run_jobs[Task](run_job: Callable[[Task], JobResult], tasks: Sequence[Task], directory: Path) -> dict[str, str]:
    """Move the jobs' files to `directory`, write `num_jobs`, and return the failed utterances."""
    failures: dict[str, str] = {}
    for paths, job_failures in distributed_map(run_job, tasks):
        failures |= job_failures
        for path in paths:
            path.rename(directory / path.name)
    write_rows(directory / "num_jobs", [[len(tasks)]])
    return failures
