"""The per-user cache of downloads and build products, shared by all projects."""

import atexit
import functools
import logging
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from kaldiwrap.errors import InputError
from kaldiwrap.formats.atomic_write import annotate_write_errors, recreate_directory

logger = logging.getLogger(__name__)

_MARKER = ".complete"


def get_cache_directory() -> Path:
    import platformdirs

    return Path(os.environ.get("KALDIWRAP_CACHE") or platformdirs.user_cache_dir("kaldiwrap")).absolute()


def ensure_cached_directory(name: str, build: Callable[[Path], None], persistent: bool = False) -> Path:
    """Return the cache directory `name`, which `build` populates on first use. Include a version in `name`.

    If the cache is not writable, use a temporary directory, or raise InputError if `persistent`.
    """
    directory = get_cache_directory() / name
    if _is_complete(directory):
        return directory
    if not is_writable(directory.parent):
        if persistent:
            raise InputError("cannot be written; set KALDIWRAP_CACHE to a writable directory", get_cache_directory())
        directory = Path(_get_temporary_cache(get_cache_directory()).name) / name
    from filelock import FileLock

    directory.parent.mkdir(parents=True, exist_ok=True)
    with annotate_write_errors(directory), FileLock(f"{directory}.lock"):
        if not _is_complete(directory):
            recreate_directory(directory, _MARKER)
            try:
                build(directory)
                # List the non-empty files in the marker, so that later deletion or truncation is detected.
                names = [path.name for path in directory.iterdir() if path.is_file() and path.stat().st_size]
                (directory / _MARKER).write_bytes(b"\0".join(map(os.fsencode, names)))
            except BaseException:
                shutil.rmtree(directory, ignore_errors=True)
                raise
    return directory


def is_writable(directory: Path) -> bool:
    """Return whether `directory`, or else its nearest existing ancestor, allows creating files."""
    existing = next(path for path in (directory, *directory.parents) if os.access(path, os.F_OK))
    return existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)


@functools.cache
def _get_temporary_cache(cache_directory: Path) -> tempfile.TemporaryDirectory[str]:
    logger.warning("%s cannot be written, so a temporary cache is used; set KALDIWRAP_CACHE", cache_directory)
    directory = tempfile.TemporaryDirectory(prefix="kaldiwrap-", ignore_cleanup_errors=True)
    atexit.register(directory.cleanup)
    return directory


def _is_complete(directory: Path) -> bool:
    try:
        names = filter(None, (directory / _MARKER).read_bytes().split(b"\0"))
        return all((directory / os.fsdecode(name)).stat().st_size for name in names)
    except OSError:
        return False
