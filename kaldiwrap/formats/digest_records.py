"""File digests, and the small JSON records in which a directory stores them."""

import hashlib
import json
from pathlib import Path
from typing import Any


def compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_json_record(path: Path) -> dict[str, Any]:
    """Read a JSON object, or return an empty dict if `path` is missing or corrupt, as after a crash."""
    try:
        return dict(json.loads(path.read_bytes()))
    except OSError, ValueError, TypeError:
        return {}
