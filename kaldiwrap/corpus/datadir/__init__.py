"""Kaldi data directories: validate, fix, subset and combine their tables without opening any audio."""

from kaldiwrap.corpus.datadir.directory import DataDir

__all__ = ["DataDir"]
