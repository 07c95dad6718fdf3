from pathlib import Path
from typing import Any

import click

from kaldiwrap.cli import _options
from kaldiwrap.cli._options import PATH


@click.command()
@_options.model
@_options.output_model
@_options.words
@_options.lm_text
@click.option(
    "--class",
    "classes",
    metavar="NAME FILE",
    multiple=True,
    type=(str, PATH),
    help="More members for a class that the model was trained with.",
)
@_options.lexicons
@_options.packs
@_options.make_language_option("The language of the text and the entries. Default: identify it.")
@click.option("--text-weight", metavar="W", type=float, help="The text's interpolation weight. Default: 0.2.")
def command(model: Path, output: Path, **additions: Any) -> None:
    """Add words, names or text, in any language, without retraining.

    A multi-word entry, such as a name, becomes probable as a phrase. A lexicon also corrects the
    pronunciations of the model's words. MODEL2 may be MODEL itself.
    """
    from kaldiwrap.recipe.update.extend import Additions, extend_model

    extend_model(model, Additions(**additions), output)
