"""User-correctable errors. The command line prints them without a traceback."""

from os import PathLike


class KaldiwrapError(Exception):
    """Base class for errors whose message names the cause."""


class InputError(KaldiwrapError):
    """Invalid user input, with its `path` and `line` number where available."""

    def __init__(self, message: str, path: str | PathLike[str] | None = None, line: int | None = None) -> None:
        self.message, self.path, self.line = message, path, line
        location = ":".join(str(part) for part in (path, line) if part is not None)
        super().__init__(f"{location}: {message}" if location else message)


class ToolError(KaldiwrapError):
    """An external program is missing or has failed."""

    def to_input_error(self, message: str, path: str | PathLike[str]) -> KaldiwrapError:
        """Return the error to raise when this failure implies that the input at `path` is invalid."""
        return InputError(message, path)


class ResourceExhaustedError(ToolError):
    """A program was killed for lack of memory or disk space, so its input may be valid."""

    def to_input_error(self, message: str, path: str | PathLike[str]) -> KaldiwrapError:
        return ResourceExhaustedError(*self.args)
