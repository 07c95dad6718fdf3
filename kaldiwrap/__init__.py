"""Recordings and transcripts, in any mix of languages, to one compact Kaldi recogniser."""

import importlib
from typing import TYPE_CHECKING, Any

from kaldiwrap.errors import InputError, KaldiwrapError, ToolError

if TYPE_CHECKING:
    from kaldiwrap.api import Problem, Profile, Recognizer, Stream, Transcript, adapt, extend, train, using_jobs

__version__ = "0.3.0"
__all__ = [
    "InputError",
    "KaldiwrapError",
    "Problem",
    "Profile",
    "Recognizer",
    "Stream",
    "ToolError",
    "Transcript",
    "adapt",
    "extend",
    "train",
    "using_jobs",
]


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that the command line starts quickly."""
    if name not in __all__:
        raise AttributeError(f"module 'kaldiwrap' has no attribute {name!r}")
    return getattr(importlib.import_module("kaldiwrap.api"), name)
