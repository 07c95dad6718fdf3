"""Speech corpora: reading, transcript normalisation, statistics and export as Kaldi data directories."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kaldiwrap.corpus.normalization import TranscribedUtterance, spoken_words
    from kaldiwrap.corpus.reading import read_corpus
    from kaldiwrap.corpus.summary import get_narrowband_warning, get_speaker_count_warning, summarize_corpus
    from kaldiwrap.corpus.utterance import Corpus, Origin, Problem, Utterance
    from kaldiwrap.corpus.writing import write_data_dir, write_table

__all__ = [
    "Corpus",
    "Origin",
    "Problem",
    "TranscribedUtterance",
    "Utterance",
    "get_narrowband_warning",
    "get_speaker_count_warning",
    "read_corpus",
    "spoken_words",
    "summarize_corpus",
    "write_data_dir",
    "write_table",
]
_EXPORTING_MODULES = ("utterance", "summary", "normalization", "reading", "writing")  # Cheapest import first.


def __getattr__(name: str) -> Any:
    """Import re-exports on first use, so that `kaldiwrap.corpus.datadir` loads no NumPy or audio library."""
    if name not in __all__:
        raise AttributeError(f"module 'kaldiwrap.corpus' has no attribute {name!r}")
    modules = (importlib.import_module(f"{__name__}.{module}") for module in _EXPORTING_MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))
