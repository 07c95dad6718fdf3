from pathlib import Path

import click

from kaldiwrap.cli import _options
from kaldiwrap.cli._options import PATH


@click.command()
@_options.model
@click.argument("clean", type=PATH)
@click.argument("degraded", type=PATH)
@_options.output_model
@_options.active_jobs
def command(model: Path, clean: Path, degraded: Path, output: Path) -> None:
    """Compensate a model for a channel, using paired clean and degraded speech.

    CLEAN and DEGRADED are corpora of the same recordings, such as the input and output of `simulate`.
    No transcripts are needed.
    """
    from kaldiwrap.recipe.compensation import compensate

    compensate(model, clean, degraded, output)
