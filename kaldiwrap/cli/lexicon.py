import gc
from collections.abc import Sequence
from pathlib import Path

import click

from kaldiwrap.cli import _kaldi_options, _options
from kaldiwrap.cli._options import PATH

_data = click.argument("data", type=PATH)
_output = click.argument("output", type=PATH)
_dictionary = click.argument("source", metavar="DICT", type=PATH)


@click.group(context_settings=_kaldi_options.CONTEXT_SETTINGS)
def command() -> None:
    """Create and validate Kaldi dict directories, and add probabilities or compound words to them."""
    gc.disable()  # A large lexicon has millions of tuples, and no reference cycles.


@command.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1, type=PATH)
@_output
@_options.make_language_option("The language of unlabelled words. Default: identify it.")
@_options.lexicons
@_options.make_paths_option("--lm", "models", "ARPA", "Include this language model's words.")
@click.option("--phone-symbol-table", metavar="FILE", type=PATH, help="Use only a kaldiwrap model's phones.")
@_options.active_packs
def make(
    sources: Sequence[Path],
    output: Path,
    language: str | None,
    lexicons: Sequence[Path],
    models: Sequence[Path],
    phone_symbol_table: Path | None,
) -> None:
    """Write a dict directory, in IPA. Each SOURCE is a data directory, a word list or a lang's words.txt."""
    from kaldiwrap.steps.dict_preparation import make_dict_dir

    if not (sources or models):
        raise click.UsageError("Give a SOURCE or --lm, and then the OUTPUT directory.")
    make_dict_dir(sources, output, language, lexicons, models, phone_symbol_table)


@command.command("add-probs")
@_data
@click.argument("lang", type=PATH)
@click.argument("alignments", metavar="ALI", type=PATH)
@_dictionary
@_output
@_kaldi_options.make_bool_option("--sil-probs", True, "Also estimate silence probabilities before and after each word.")
def add_probs(data: Path, lang: Path, alignments: Path, source: Path, output: Path, sil_probs: bool) -> None:
    """Copy DICT with probabilities from alignments, as steps/get_prons.sh and dict_dir_add_pronprobs.sh."""
    from kaldiwrap.steps.pronunciations import add_probabilities

    add_probabilities(data, lang, alignments, source, output, sil_probs)


@command.command()
@_data
@_dictionary
@_output
@_options.make_paths_option("--lm-text", "texts", "FILE", "More text, tokenised into the lexicon's words.")
@_options.compound_thresholds
def compounds(
    data: Path, source: Path, output: Path, texts: Sequence[Path], thresholds: Sequence[tuple[int, int]]
) -> None:
    """Copy DICT, adding frequent sequences of short words, such as of_the, as compound words."""
    from kaldiwrap.steps.dict_compounds import add_compounds

    add_compounds(data, source, output, texts, dict(thresholds))


@command.command()
@_dictionary
def validate(source: Path) -> None:
    """Report the first error, as utils/validate_dict_dir.pl. Changes nothing."""
    from kaldiwrap.lang.dict_dir import read_dict_dir

    click.echo(f"{source} is valid: {read_dict_dir(source)}")
