"""Pipelines of Kaldi programs, with the exit status of every process checked."""

import fcntl
import shlex
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kaldiwrap.engine import kaldi
from kaldiwrap.errors import ResourceExhaustedError, ToolError
from kaldiwrap.formats.options import format_options
from kaldiwrap.runtime.child_processes import check_cancelled, spawn_process
from kaldiwrap.runtime.diagnosis import ProcessResult, describe_failure

ByteChunks = Iterable[bytes | memoryview]
current_log: ContextVar[Path | None] = ContextVar("log", default=None)


@dataclass(frozen=True)
class KaldiCommand:
    name: str
    arguments: tuple[str, ...]
    allows_empty_output: bool = False

    def allow_empty_output(self) -> KaldiCommand:
        """Accept exit status 1, which means that no utterance succeeded; the caller accounts for each key."""
        return KaldiCommand(self.name, self.arguments, allows_empty_output=True)

    def __str__(self) -> str:
        return shlex.join([self.name, *self.arguments])


def build_command(name: str, *arguments: object, **options: object) -> KaldiCommand:
    """Build `gmm-est --mix-up=9 a b` from `("gmm-est", a, b, mix_up=9)`. Options that are None are omitted."""
    # Paths are made absolute, so that none can be parsed as an option or an `ark:` specifier.
    positional = (kaldi.validate_path(argument) if isinstance(argument, Path) else argument for argument in arguments)
    return KaldiCommand(name, (*format_options(options), *map(str, positional)))


def run_pipeline(*commands: KaldiCommand, stdin: ByteChunks = (), cwd: Path | None = None) -> bytes:
    with open_pipeline(*commands, stdin=stdin, cwd=cwd) as output:
        return output.read()


@contextmanager
def open_pipeline(*commands: KaldiCommand, stdin: ByteChunks = (), cwd: Path | None = None) -> Iterator[IO[bytes]]:
    """Start a pipeline, write `stdin` to it from another thread, and yield its output, to be read to the end."""
    start_time, env = time.monotonic(), kaldi.environment()
    stdin_errors: list[BaseException] = []
    with ExitStack() as threads, ExitStack() as stack:  # Join the writer only after the children are killed.
        children: list[subprocess.Popen[bytes]] = []
        stderr_files = [stack.enter_context(tempfile.TemporaryFile()) for _ in commands]
        for command, stderr in zip(commands, stderr_files, strict=True):
            source = children[-1].stdout if children else subprocess.PIPE
            arguments = [str(kaldi.get_program_path(command.name)), *command.arguments]
            child = spawn_process(arguments, stdin=source, stdout=subprocess.PIPE, stderr=stderr, env=env, cwd=cwd)
            children.append(stack.enter_context(child))
            if isinstance(source, int):
                write_args = children[0].stdin, stdin, stdin_errors
                writer = threading.Thread(target=_write_stdin, args=write_args, daemon=True, context=copy_context())
                writer.start()
                threads.callback(writer.join)
            elif source:
                source.close()  # Otherwise the writer would get no SIGPIPE when its reader exits.
        output = children[-1].stdout
        assert output
        eof_error = None
        try:
            yield output
        except EOFError as error:  # The failed program's message is more informative.
            eof_error = error
        output.read()
        results = [
            ProcessResult(command.name, child.wait(), _read_from_start(stderr))
            for command, child, stderr in zip(commands, children, stderr_files, strict=True)
        ]
    check_cancelled()
    command_line = " | ".join(map(str, commands))
    stderr_text = "".join(result.stderr for result in results)
    append_to_log(f"$ {command_line}\n{stderr_text}# {time.monotonic() - start_time:.2f} s\n")
    if stdin_errors:
        raise stdin_errors[0]
    failures = [
        result
        for command, result in zip(commands, results, strict=True)
        if result.returncode != 0 and not (command.allows_empty_output and result.returncode == 1)
    ]
    if failures or eof_error:
        is_exhausted = any(-failure.returncode in (signal.SIGKILL, signal.SIGXFSZ) for failure in failures)
        error_class = ResourceExhaustedError if is_exhausted else ToolError
        raise error_class(describe_failure(failures or results[-1:], current_log.get())) from eof_error


def append_to_log(text: str) -> None:
    """Append `text` to the current stage's log, if any. Ignore write errors: a full disk is reported elsewhere."""
    if path := current_log.get():
        with suppress(OSError), path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            print(text, file=file)


def _read_from_start(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def _write_stdin(pipe: IO[bytes], chunks: ByteChunks, errors: list[BaseException]) -> None:
    with suppress(OSError, AttributeError):  # a larger pipe lets both sides work at once; Linux only
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 1 << 20)
    try:
        with suppress(BrokenPipeError), pipe:  # the reader's failure is reported instead
            for chunk in chunks:
                pipe.write(chunk)
                pipe.flush()
    except BaseException as error:
        errors.append(error)


def encode_text_archive(rows: Iterable[Sequence[object]]) -> Iterator[bytes]:
    """Encode `rows` as a Kaldi text archive, for a pipeline's standard input."""
    return (f"{' '.join(map(str, row))}\n".encode() for row in rows)
