"""Language pack lookup. A pack is a data directory named by language code; user packs override built-in ones."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from kaldiwrap.errors import InputError
from kaldiwrap.formats.settings import read_toml
from kaldiwrap.formats.suggestions import find_closest_match

BUILT_IN_PACKS_DIRECTORY = Path(__file__).parents[1] / "languages"
PACK_SETTINGS_FILE = "pack.toml"
_PACK_FILES = (PACK_SETTINGS_FILE, "rules.txt", "dictionary.txt", "text.toml")
_CODE = re.compile(r"[a-z][a-z0-9]{1,19}(-[a-z0-9]{1,12}){0,4}", re.IGNORECASE | re.ASCII)

# Not a context variable: worker threads must see the packs too.
_added_roots: list[Path] = []


def canonicalize_language_code(code: str) -> str:
    """Map `EN`, `en_US` and `English` to `en`. A variant is retained if it has a pack or its base has none."""
    return _canonicalize_code(code, _get_roots())


def is_language_code(text: str) -> bool:
    return _normalize_case(text) is not None


def has_pack(text: str) -> bool:
    """Return whether `text` is the code or name of a language that has a pack."""
    with suppress(InputError):
        return canonicalize_language_code(text) in _scan_packs(_get_roots())
    return False


def is_pack_directory(directory: Path) -> bool:
    return any((directory / name).is_file() for name in _PACK_FILES)


def list_pack_languages() -> list[str]:
    return sorted(_scan_packs(_get_roots()))


def find_pack_directory(code: str) -> Path | None:
    return next(iter(find_pack_directories(code)), None)


def find_pack_directories(code: str) -> list[Path]:
    """Return the pack directories for `code` in order of precedence: the variant's, then its base language's."""
    packs, codes = _scan_packs(_get_roots()), _list_fallback_codes(canonicalize_language_code(code))
    return [path for name in codes for path in packs.get(name, [])]


def find_pack_file(code: str, name: str) -> Path | None:
    return next((path / name for path in find_pack_directories(code) if (path / name).is_file()), None)


def read_pack_settings(pack_directory: Path) -> dict[str, Any]:
    path = pack_directory / PACK_SETTINGS_FILE
    return read_toml(path) if path.is_file() else {}


@contextmanager
def use_packs(directories: Iterable[Path]) -> Iterator[None]:
    """Add `directories`, each a pack or a parent of packs, to the search path within the context."""
    paths = [Path(os.path.abspath(path)) for path in directories]  # noqa: PTH100  (a symlink keeps its name)
    for path in paths:
        if not path.is_dir():
            raise InputError("there is no such directory of language packs", path)
    _added_roots[:0] = paths
    _clear_caches()
    try:
        yield
    finally:
        for path in paths:
            _added_roots.remove(path)
        _clear_caches()


def _clear_caches() -> None:
    _scan_packs.cache_clear()
    _canonicalize_code.cache_clear()
    _index_codes_by_name.cache_clear()


def _get_roots() -> tuple[Path | str, ...]:
    environment_roots = filter(None, os.environ.get("KALDIWRAP_LANGUAGES", "").split(os.pathsep))
    return (*_added_roots, *environment_roots, BUILT_IN_PACKS_DIRECTORY)


@cache
def _scan_packs(roots: tuple[Path | str, ...]) -> dict[str, list[Path]]:
    packs: dict[str, list[Path]] = {}
    for root in (Path(root).absolute() for root in roots):
        if is_pack_directory(root) and not _normalize_case(root.name):
            raise InputError("a language pack's directory must be named by its code, such as cy or pt-BR", root)
        for path in [root] if is_pack_directory(root) else sorted(root.glob("*")):
            if path.is_dir() and (code := _normalize_case(path.name)) and path not in packs.get(code, []):
                packs.setdefault(code, []).append(path)
    return packs


@cache
def _canonicalize_code(code: str, roots: tuple[Path | str, ...]) -> str:
    packs = _scan_packs(roots)
    normalized = _normalize_case(code)
    if normalized and (pack_code := next((name for name in _list_fallback_codes(normalized) if name in packs), None)):
        return pack_code
    name, codes = code.strip().casefold(), _index_codes_by_name(roots)
    if name in codes:
        return codes[name]
    if len(name) > 4 and (match := find_closest_match(name, [n for n in codes if abs(len(n) - len(name)) < 2], 0.82)):
        raise InputError(f"{code!r} is not a language code; did you mean {codes[match]}?")
    if not normalized:
        raise InputError(f"{code!r} is not a language code; write one such as en, fr or es-ES")
    return normalized


@cache
def _index_codes_by_name(roots: tuple[Path | str, ...]) -> dict[str, str]:
    packs = reversed(_scan_packs(roots).items())
    return {name: code for code, paths in packs for path in paths for name in _read_language_names(path)}


def _read_language_names(pack_directory: Path) -> list[str]:
    settings = read_pack_settings(pack_directory)
    aliases = settings.get("aliases", [])
    names = [settings.get("name"), *(aliases if isinstance(aliases, list) else [aliases])]
    return [name.casefold() for name in names if isinstance(name, str) and name.isalpha()]


def _normalize_case(code: str) -> str | None:
    """Return `code` in BCP 47 case, as in `zh-Hant-TW`, or None if it is not a language code."""
    code = code.strip().replace("_", "-")
    if not _CODE.fullmatch(code):
        return None
    base, *subtags = code.lower().split("-")
    return "-".join([base, *({2: tag.upper(), 4: tag.title()}.get(len(tag), tag) for tag in subtags)])


def _list_fallback_codes(code: str) -> list[str]:
    return [code.rsplit("-", dropped)[0] for dropped in range(code.count("-") + 1)]
