"""Per-job archives: `ali.N.gz`, `lat.N.gz`, `fsts.N.gz` and `trans.N`."""

import gzip
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from kaldiwrap.errors import InputError, ToolError
from kaldiwrap.formats.archive import ArchiveEntry, encode_archive, read_archive, read_chunks
from kaldiwrap.formats.binary import Floats
from kaldiwrap.formats.kaldi_text import read_rows
from kaldiwrap.runtime.process import ByteChunks, KaldiCommand, build_command, open_pipeline, run_pipeline

ALIGNMENTS = "ali.{}.gz"
LATTICES = "lat.{}.gz"
GRAPHS = "fsts.{}.gz"
TRANSFORMS = "trans.{}"
JOB_FILES = ("num_jobs", *(pattern.format("[0-9]*") for pattern in (ALIGNMENTS, LATTICES, GRAPHS, TRANSFORMS)))
_GZIP_LEVEL = 1


def list_job_files(directory: Path, pattern: str) -> list[Path]:
    """Return one path per job in `num_jobs`. Any further files are left over from an earlier run."""
    count_path = directory / "num_jobs"
    fields = [field for row in read_rows(count_path) for field in row] if count_path.is_file() else []
    if len(fields) != 1 or not fields[0].isdecimal() or not 0 < int(fields[0]) <= 100_000:
        raise InputError(f"needs a file num_jobs with the number of {pattern.format('N')} files", directory)
    paths = [directory / pattern.format(job) for job in range(1, int(fields[0]) + 1)]
    for path in (path for path in paths if not path.is_file()):
        raise InputError(f"has no {path.name}, though num_jobs is {len(paths)}", directory)
    return paths


def read_alignments(directory: Path) -> Iterator[ArchiveEntry]:
    return _read_tables(list_job_files(directory, ALIGNMENTS), "copy-int-vector", "alignments")


def read_transforms(directory: Path) -> Iterator[ArchiveEntry]:
    return _read_tables(list_job_files(directory, TRANSFORMS), "copy-matrix", "transforms")


def _read_tables(paths: Iterable[Path], copy_program: str, kind: str) -> Iterator[ArchiveEntry]:
    """Read through `copy_program`, since Kaldi's scripts write some archives as text."""
    command = build_command(copy_program, "ark:-", "ark:-").allow_empty_output()
    for path in paths:
        try:
            with open_pipeline(command, stdin=read_chunks(path)) as output:
                yield from read_archive(output)
        except ToolError as error:
            raise error.to_input_error(f"is not a complete archive of Kaldi {kind}", path) from error


def write_alignments(path: Path, alignments: Iterable[ArchiveEntry]) -> None:
    with _create_gzip_file(path) as file:
        file.writelines(encode_archive(alignments))


def write_transforms(path: Path, speakers: Iterable[str], transforms: Mapping[str, Floats], feature_dim: int) -> None:
    """Write `transforms`, with the identity for other `speakers`, whose utterances Kaldi would otherwise drop."""
    identity = np.eye(feature_dim, feature_dim + 1, dtype=np.float32)
    with path.open("wb") as file:
        file.writelines(encode_archive((speaker, transforms.get(speaker, identity)) for speaker in speakers))


def write_pipeline_output(path: Path, *commands: KaldiCommand, stdin: ByteChunks = ()) -> None:
    """Gzip the output of `commands` to `path`. The caller must check for missing keys."""
    pipeline = (command.allow_empty_output() for command in commands)
    with _create_gzip_file(path) as file, open_pipeline(*pipeline, stdin=stdin) as output:
        shutil.copyfileobj(output, file)


def _create_gzip_file(path: Path) -> gzip.GzipFile:
    """Omit the timestamp, so that the file is reproducible."""
    return gzip.GzipFile(path, "wb", _GZIP_LEVEL, mtime=0)


def read_lattice_keys(path: Path) -> set[str]:
    command = build_command("lattice-best-path", "ark:-", "ark,t:-").allow_empty_output()
    best_paths = run_pipeline(command, stdin=read_chunks(path))
    return {line.split()[0].decode() for line in best_paths.splitlines()}
