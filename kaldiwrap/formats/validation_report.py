"""The errors and warnings that a validator reports, each with its file and line."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from kaldiwrap.errors import InputError


@dataclass
class ValidationReport:
    errors: list[InputError] = field(default_factory=list)
    warnings: list[InputError] = field(default_factory=list)

    def add_error(self, message: str, path: Path, line: int | None = None, count: int = 1) -> None:
        """Record the first of `count` errors of the same kind in `path`."""
        suffix = f" (and {count - 1:,} more like it)" if count > 1 else ""
        self.errors.append(InputError(message + suffix, path, line))

    def add_warning(self, message: str, path: Path, line: int | None = None) -> None:
        self.warnings.append(InputError(message, path, line))

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Record an InputError raised in the block, so that later checks still run."""
        try:
            yield
        except InputError as error:
            self.errors.append(error)
