import shlex
from collections.abc import Sequence
from pathlib import Path

import click

from kaldiwrap.cli import _options
from kaldiwrap.cli._options import PATH


@click.command()
@click.argument("directory", metavar="DIR", type=PATH)
@click.argument("corpora", metavar="[CORPUS]...", nargs=-1, type=PATH)
@_options.make_paths_option("--test", "test", "CORPUS", "A test set. Default: a tenth of the speakers, held out.")
@_options.corpus_language
def command(directory: Path, corpora: Sequence[Path], test: Sequence[Path], language: str | None) -> None:
    """Create a recipe in DIR, with run.sh, recipe.toml, path.sh, cmd.sh and conf/.

    It trains on each CORPUS, or else on those that are given to run.sh.
    """
    from kaldiwrap.recipe.runner.scaffold import create_recipe

    create_recipe(directory, corpora, test, language)
    script = shlex.quote(str(directory.absolute() / "run.sh"))
    click.echo(f"To train and test: {script}{'' if corpora else ' CORPUS...'}")
