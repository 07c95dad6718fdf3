"""Installation checks for `kaldiwrap doctor`; each exercises the component that it checks."""

import os
import platform
import shutil
from collections.abc import Iterator
from typing import NamedTuple

from kaldiwrap import __version__
from kaldiwrap.engine import kaldi
from kaldiwrap.engine.cache import get_cache_directory, is_writable
from kaldiwrap.errors import ToolError
from kaldiwrap.runtime.jobs import get_job_count
from kaldiwrap.runtime.process import build_command, run_pipeline

PROGRAMS = """
acc-tree-stats add-deltas align-compiled-mapped align-equal-compiled apply-cmvn build-tree cluster-phones
compile-graph compile-questions compile-train-graphs compute-cmvn-stats compute-mfcc-feats convert-ali
copy-feats copy-int-vector copy-matrix copy-transition-model copy-tree decode-faster-mapped extract-segments
feat-to-dim fstconnect fstconvert fstcopy fstdeterminizestar fstminimizeencoded fstpushspecial fstrmsymbols
fstsymbols fsttablecompose gmm-align-compiled gmm-boost-silence gmm-est gmm-init-model gmm-init-mono
gmm-latgen-faster gmm-mixup gmm-transform-means latgen-faster-mapped lattice-add-penalty lattice-align-words
lattice-align-words-lexicon lattice-best-path lattice-compose lattice-copy lattice-determinize
lattice-limit-depth lattice-lmrescore lattice-lmrescore-const-arpa lattice-mbr-decode lattice-prune
lattice-scale linear-to-nbest nbest-to-prons splice-feats sum-tree-stats
""".split()  # noqa: SIM905
_MIN_FREE_DISK_GB = 1


class SetupCheck(NamedTuple):
    ok: bool
    subject: str
    detail: str


def run_setup_checks() -> Iterator[SetupCheck]:
    system = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    yield SetupCheck(True, "kaldiwrap", f"{__version__}, {system}, {get_job_count()} cores")
    yield _check_cache()
    try:
        installation = kaldi.get_installation()
        root = os.path.commonpath(installation.bin_directories)
        yield SetupCheck(True, "Kaldi", f"from {installation.origin}, in {root}")
        missing = [name for name in PROGRAMS if not installation.find_program(name)]
        detail = f"missing {', '.join(missing)}" if missing else f"all {len(PROGRAMS)} found"
        yield SetupCheck(not missing, "Programs", detail)
        run_pipeline(build_command("copy-matrix", "-", "-"), stdin=[b"[ 1 ]\n"])
        yield SetupCheck(True, "Trial run", "Kaldi's programs start and compute")
        version = run_pipeline(build_command("sox", "--version")).decode().split()[-1]
        yield SetupCheck(True, "SoX", f"{version}, {kaldi.get_program_path('sox')}")
    except (ToolError, OSError) as error:
        yield SetupCheck(False, "Tools", str(error))


def _check_cache() -> SetupCheck:
    directory = get_cache_directory()
    if not is_writable(directory):
        return SetupCheck(False, "Cache", f"{directory} cannot be written; set KALDIWRAP_CACHE to a writable directory")
    existing = next(path for path in (directory, *directory.parents) if path.exists())
    free_gb = shutil.disk_usage(existing).free / 1e9
    return SetupCheck(free_gb >= _MIN_FREE_DISK_GB, "Cache", f"{directory}, {free_gb:.1f} GB free")
