import gc
import math
from collections.abc import Sequence
from pathlib import Path

import click

from kaldiwrap.cli import _kaldi_options
from kaldiwrap.cli._options import PATH
from kaldiwrap.formats.text import decode_argument

_STATES = click.IntRange(1, 100)


@click.group(context_settings=_kaldi_options.CONTEXT_SETTINGS)
def command() -> None:
    """Create and validate Kaldi lang directories: L from a dict directory, and G from an ARPA model."""
    gc.disable()  # A large lexicon has millions of tuples, and no reference cycles.


@command.command()
@click.argument("source", metavar="DICT", type=PATH)
@click.argument("oov_word", metavar="OOV_WORD", type=decode_argument)
@click.argument("rest", metavar="[TMP] LANG", nargs=-1, required=True, type=PATH)
@_kaldi_options.make_bool_option("--position-dependent-phones", True, "Mark each phone with its position in the word.")
@_kaldi_options.make_bool_option("--share-silence-phones", False, "Give all silence phones the same Gaussians.")
@click.option(
    "--sil-prob",
    metavar="P",
    type=click.FloatRange(0, 1, max_open=True),
    default=0.5,
    help="The probability of silence between words, unless DICT has silence probabilities.",
)
@click.option("--num-sil-states", metavar="N", type=_STATES, default=5, help="HMM states of silence: 1, or at least 3.")
@click.option("--num-nonsil-states", metavar="N", type=_STATES, default=3, help="HMM states of other phones.")
@click.option("--phone-symbol-table", metavar="FILE", type=PATH, help="An existing model's phones.txt.")
@click.option("--extra-word-disambig-syms", metavar="FILE", type=PATH, help="More disambiguation symbols for G.")
def prepare(
    source: Path,
    oov_word: str,
    rest: Sequence[Path],
    position_dependent_phones: bool,
    share_silence_phones: bool,
    sil_prob: float,
    num_sil_states: int,
    num_nonsil_states: int,
    phone_symbol_table: Path | None,
    extra_word_disambig_syms: Path | None,
) -> None:
    """Make a lang directory from a dict directory, as utils/prepare_lang.sh. TMP is not used."""
    from kaldiwrap.lang.prepare_lang import prepare_lang
    from kaldiwrap.lang.writer import LangOptions

    if num_sil_states == 2 or math.isnan(sil_prob):
        raise click.UsageError("--num-sil-states cannot be 2, and --sil-prob must be a number.")
    options = LangOptions(position_dependent_phones, share_silence_phones, num_nonsil_states, num_sil_states)
    output = _kaldi_options.get_output_argument(rest, "a temporary one")
    prepare_lang(source, oov_word, output, options, sil_prob, phone_symbol_table, extra_word_disambig_syms)


@command.command("format-lm")
@_kaldi_options.make_path_arguments("lang", "arpa")
@click.argument("rest", metavar="[LEXICON] OUTPUT", nargs=-1, required=True, type=PATH)
def format_lm(lang: Path, arpa: Path, rest: Sequence[Path]) -> None:
    """Copy LANG, with G.fst from an n-gram model, as utils/format_lm.sh. LEXICON is not used."""
    from kaldiwrap.lang import format_lm

    format_lm.format_lm(lang, arpa, _kaldi_options.get_output_argument(rest, "the lexicon"))


@command.command("const-arpa")
@_kaldi_options.make_path_arguments("arpa", "lang", "output")
def const_arpa(arpa: Path, lang: Path, output: Path) -> None:
    """Copy LANG, with G.carpa for rescoring, as utils/build_const_arpa_lm.sh."""
    from kaldiwrap.lang.format_lm import build_const_arpa

    build_const_arpa(lang, arpa, output)


@command.command()
@click.argument("lang", type=PATH)
@click.option("--skip-determinization-check", is_flag=True, help="Skip the slowest check.")
def validate(lang: Path, skip_determinization_check: bool) -> None:
    """List errors, as utils/validate_lang.pl. Changes nothing."""
    from kaldiwrap.lang.validation import validate_lang

    _kaldi_options.print_validation_report(validate_lang(lang, not skip_determinization_check), lang)
