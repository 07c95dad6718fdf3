"""The command line interface. Each public module is one command, and defers heavy imports until it runs."""

import errno
import gc
import importlib
import os
import pkgutil
import signal
import sys
from contextlib import suppress
from typing import Any

import click

from kaldiwrap import __version__
from kaldiwrap.errors import KaldiwrapError


class _SignalReceived(BaseException):
    """Raised with a signal number. It unwinds the stack as Ctrl-C does, so that temporary files are removed."""


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            try:
                return super().invoke(ctx)
            finally:
                _flush_stdout()
        except KaldiwrapError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # Click exits silently when the reader, such as `head`, has closed the pipe.
        except OSError as error:
            raise click.ClickException(_format_os_error(error)) from error
        except MemoryError as error:
            raise click.ClickException("out of memory; try fewer jobs with -j") from error
        except KeyboardInterrupt:
            raise _SignalReceived(signal.SIGINT) from None


def _flush_stdout() -> None:
    """Flush before exit, while a failure can still be reported."""
    try:
        sys.stdout.flush()
    except OSError as error:
        from kaldiwrap.runtime.progress import redirect_to_devnull

        redirect_to_devnull(sys.stdout)
        error.filename = "standard output"
        raise


def _format_os_error(error: OSError) -> str:
    from kaldiwrap.runtime.diagnosis import find_full_directories

    path, message = error.filename, error.strerror or str(error)
    full_directories = find_full_directories()
    if error.errno in (errno.ENOSPC, errno.EDQUOT) or (full_directories and not error.errno):  # NumPy sets no errno.
        path = path or next(iter(full_directories), None)
        message = f"the disk is full ({message}); free some space and run the same command again"
    return f"{path}: {message}" if path else message


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
@click.option("-q", "--quiet", is_flag=True, help="Print only results, warnings and errors.")
def cli(quiet: bool) -> None:
    """Train and use one compact Kaldi recogniser for any mix of languages."""
    from kaldiwrap.runtime.child_processes import use_private_temporary_directory
    from kaldiwrap.runtime.jobs import use_single_malloc_arena
    from kaldiwrap.runtime.progress import configure_logging

    use_single_malloc_arena()
    configure_logging(quiet)
    click.get_current_context().with_resource(use_private_temporary_directory())


def main() -> None:
    # Jobs are the unit of parallelism, and starting BLAS threads slows every import of NumPy.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: PTH123, SIM115  (it was closed)
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")
        setattr(sys, name, stream)
    for signal_number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(signal_number) is signal.SIG_DFL:  # nohup ignores one
            signal.signal(signal_number, _handle_signal)
    try:
        cli(prog_name="kaldiwrap")
    except _SignalReceived as received:
        # Exiting by the signal itself makes a calling shell stop its script too.
        signal.signal(received.args[0], signal.SIG_DFL)
        with suppress(OSError):
            print(f"Stopped by {signal.Signals(received.args[0]).name}", file=sys.stderr)
        signal.raise_signal(received.args[0])
        sys.exit(128 + received.args[0])  # A container's PID 1 ignores the signal.
    finally:
        gc.freeze()  # The final garbage collection would only delay the exit.


def _handle_signal(signal_number: int, frame: object) -> None:
    raise _SignalReceived(signal_number)
