"""Options and helpers for the commands that replace Kaldi's scripts, following those scripts' conventions."""

import logging
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kaldiwrap.cli import _options
from kaldiwrap.cli._options import JOB_COUNT, PATH, Decorator, compose_decorators
from kaldiwrap.errors import InputError, ToolError

if TYPE_CHECKING:
    from kaldiwrap.formats.validation_report import ValidationReport

logger = logging.getLogger(__name__)

DEFAULT_JOBS = 4
CONTEXT_SETTINGS = {"token_normalize_func": lambda name: name.replace("_", "-"), "show_default": True}
POSITIVE = click.FloatRange(0, 1000, min_open=True)


def make_path_arguments(*names: str) -> Decorator:
    return compose_decorators(*(click.argument(name, type=PATH) for name in names))


def make_bool_option(name: str, default: bool, help_text: str) -> Decorator:
    return click.option(name, metavar="true|false", type=click.BOOL, default=default, help=help_text)


def make_ignored_options(*names: str) -> Decorator:
    """Accept and ignore options that recipes often pass, and that do not affect the result."""
    return compose_decorators(*(click.option(name, hidden=True, expose_value=False) for name in names))


def _read_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    from kaldiwrap.formats.text import read_lines

    names = {
        flag[2:].replace("-", "_"): parameter.name for parameter in context.command.params for flag in parameter.opts
    }
    values = {}
    for line_number, line in read_lines(path) if path else ():
        try:
            words = shlex.split(line, comments=True)
        except ValueError as error:
            raise InputError(str(error).lower(), path, line_number) from error
        for name, equals, value in (word.removesuffix(";").partition("=") for word in words):
            if not equals or "$" in value:
                raise InputError("expected name=value, with no shell variable or command", path, line_number)
            if name in names:
                values[str(names[name])] = value
            else:
                logger.warning("%s:%d: %s has no effect on this command", path, line_number, name)
    context.default_map = values


job_options = compose_decorators(
    click.option("--nj", "-j", "jobs", metavar="N", type=JOB_COUNT, help=f"Number of jobs. Default: {DEFAULT_JOBS}."),
    _options.cmd,
    click.option(
        "--config",
        metavar="FILE",
        type=PATH,
        is_eager=True,
        expose_value=False,
        callback=_read_config,
        help="Options as name=value lines.",
    ),
)
scoring_options = compose_decorators(
    make_bool_option("--skip-scoring", False, "Do not run local/score.sh."),
    click.option("--scoring-opts", metavar="OPTIONS", default="", help="Options for local/score.sh."),
)


@contextmanager
def use_jobs(jobs: int | None, cmd: str | None) -> Iterator[int]:
    """Apply `--nj` and `--cmd`, and yield the number of data splits."""
    from kaldiwrap.runtime.executor import using_jobs

    with using_jobs(jobs, cmd):
        yield jobs or DEFAULT_JOBS


@contextmanager
def use_jobs_then_score(
    data: Path, lang: Path, decode_dir: Path, jobs: int | None, cmd: str | None, skip_scoring: bool, scoring_opts: str
) -> Iterator[int]:
    """As `use_jobs`, and afterwards run the recipe's local/score.sh, as Kaldi's decoding scripts do."""
    import subprocess

    from kaldiwrap.engine.kaldi import environment

    with use_jobs(jobs, cmd) as num_jobs:
        yield num_jobs
    script = "local/score.sh"
    if skip_scoring:
        return
    if not os.access(script, os.X_OK):
        logger.info("There is no %s to run. To score: kaldiwrap score %s %s %s", script, data, lang, decode_dir)
        return
    launcher = ["--cmd", cmd] if cmd and cmd.split()[0] != "slurm" else []  # Only kaldiwrap has the slurm launcher.
    arguments = [script, *launcher, *shlex.split(scoring_opts), str(data), str(lang), str(decode_dir)]
    if status := subprocess.run(arguments, env=environment(), check=False).returncode:
        raise ToolError(f"{script} failed with status {status}; the lattices are in {decode_dir}")


def parse_numbers(_: click.Context, __: click.Parameter, value: str) -> list[str]:
    """Split numbers at commas or spaces. They stay strings, since they become parts of file names."""
    numbers = list(dict.fromkeys(value.replace(",", " ").split()))
    if not numbers or not all(abs(click.FLOAT(number)) < 1e6 for number in numbers):
        raise click.BadParameter("give numbers, such as 0.9,1.1")
    return numbers


def get_output_argument(paths: Sequence[Path], unused: str) -> Path:
    """Return the last of `paths`. It may follow one argument, described by `unused`, that only Kaldi needs."""
    if len(paths) > 2:
        raise click.UsageError(f"Give the output directory, with at most {unused} before it.")
    return paths[-1]


def print_validation_report(report: ValidationReport, directory: Path) -> None:
    _options.log_problems(report.warnings)
    for error in report.errors:
        click.echo(error)
    if report.errors:
        raise SystemExit(1)
    click.echo(f"{directory} is valid")
