"""Locating Kaldi's programs: under `KALDI_ROOT`, on `PATH`, or in a managed conda-forge installation."""

import functools
import hashlib
import logging
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from kaldiwrap.engine.cache import ensure_cached_directory, get_cache_directory
from kaldiwrap.errors import InputError, ToolError

logger = logging.getLogger(__name__)

KALDI_VERSION = "5.5.1172"
_PACKAGES = (f"kaldi =={KALDI_VERSION} cpu*", "sox")
_MANAGED_DIRECTORY_NAME = f"kaldi-{KALDI_VERSION}"
_PROBE_PROGRAM = "gmm-est"


@dataclass(frozen=True)
class KaldiInstallation:
    origin: str
    bin_directories: tuple[Path, ...]

    def find_program(self, name: str) -> Path | None:
        # Search each directory separately, since its name may contain the PATH separator.
        paths = (directory.absolute() / name for directory in self.search_directories)
        return next((path for path in paths if shutil.which(path)), None)

    @property
    def search_directories(self) -> list[Path]:
        """Kaldi's directories, PATH, then the managed installation, which provides SoX if the others lack it."""
        managed_directory = get_cache_directory() / _MANAGED_DIRECTORY_NAME / "bin"
        return [*self.bin_directories, *map(Path, os.get_exec_path()), managed_directory]


@functools.cache
def get_installation() -> KaldiInstallation:
    if root := os.environ.get("KALDI_ROOT"):
        patterns = ("src/*bin", "tools/openfst/bin", "bin")
        directories = tuple(path for pattern in patterns for path in sorted(Path(root).absolute().glob(pattern)))
        if not any((directory / _PROBE_PROGRAM).exists() for directory in directories):
            raise ToolError(f"KALDI_ROOT is {root}, which has no built {_PROBE_PROGRAM}; build Kaldi or unset it")
        return KaldiInstallation("KALDI_ROOT", directories)
    if probe_path := shutil.which(_PROBE_PROGRAM):
        return KaldiInstallation("PATH", (Path(probe_path).absolute().parent,))
    return KaldiInstallation("conda-forge", (_ensure_managed_installation(),))


@functools.cache
def get_program_path(name: str) -> Path:
    installation = get_installation()
    if name == "sox" and not installation.find_program(name):
        _ensure_managed_installation()
    if not (path := installation.find_program(name)):
        raise ToolError(f"{name} is missing from the Kaldi found through {installation.origin}; see `kaldiwrap doctor`")
    return path


def environment() -> dict[str, str]:
    """Return the environment for child processes: Kaldi on PATH, the C locale's sort order, and one thread."""
    thread_limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    search_path = os.pathsep.join(map(str, get_installation().search_directories))
    return {**os.environ, **thread_limits, "LC_ALL": "C", "PATH": search_path}


def validate_path(path: Path) -> Path:
    """Return `path` as an absolute path, or raise InputError if Kaldi's programs cannot open it."""
    path = path.absolute()
    if set("|\n\r") & set(str(path)):
        raise InputError("Kaldi cannot open a path with | or a line break in it; rename the directory", path)
    return path


@functools.cache
def get_build_id() -> str:
    return hashlib.sha256(get_program_path(_PROBE_PROGRAM).read_bytes()).hexdigest()[:16]


def _ensure_managed_installation() -> Path:
    return ensure_cached_directory(_MANAGED_DIRECTORY_NAME, _install_packages, persistent=True) / "bin"


def _install_packages(prefix: Path) -> None:
    if os.environ.get("KALDIWRAP_NO_INSTALL"):
        raise ToolError("Kaldi or SoX was not found, and KALDIWRAP_NO_INSTALL forbids installing it; set KALDI_ROOT")
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    import rattler

    async def fetch_packages() -> None:
        packages = get_cache_directory() / "conda"
        records = await rattler.solve(
            ["conda-forge"],
            _PACKAGES,
            gateway=rattler.Gateway(cache_dir=packages / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=packages, show_progress=False)

    logger.info("Installing Kaldi %s and SoX from conda-forge into %s (65 MB, once)", KALDI_VERSION, prefix)
    try:
        # Use a separate thread, because the caller's may already run an event loop, as in a notebook.
        with ThreadPoolExecutor(1) as executor:
            executor.submit(asyncio.run, fetch_packages()).result()
    except Exception as error:  # rattler's exceptions share no base class
        message = " ".join(str(error).split())
        raise ToolError(f"could not install Kaldi ({message}); check the network, or set KALDI_ROOT") from error
