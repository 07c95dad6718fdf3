import gc
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kaldiwrap.cli import _kaldi_options, _options
from kaldiwrap.cli._options import PATH

if TYPE_CHECKING:
    from kaldiwrap.corpus.datadir import DataDir

logger = logging.getLogger(__name__)

_PERCENT = click.FloatRange(0, 100, min_open=True, max_open=True)
_source = click.argument("source", type=PATH)
_output = click.argument("output", type=PATH)


@click.group(context_settings=_kaldi_options.CONTEXT_SETTINGS)
def command() -> None:
    """Create, validate, fix, subset and combine Kaldi data directories."""
    gc.disable()  # The tables have millions of strings and lists, and no reference cycles.


@command.command("import")
@_options.corpora
@_output
@_options.corpus_language
@click.option("--sample-rate", metavar="HZ", type=click.IntRange(2000, 192_000), help="Default: the corpora's lowest.")
@click.option("--as-written", is_flag=True, help="Keep the transcripts' case, digits and punctuation.")
@_options.tagged
@click.option("--no-text", is_flag=True, help="Import the recordings without transcripts.")
@_options.active_packs
@_options.active_jobs
def import_(
    corpora: Sequence[Path], output: Path, language: str | None, sample_rate: int | None, no_text: bool, **flags: bool
) -> None:
    """Convert corpora in any format to one data directory, with normalised transcripts."""
    from kaldiwrap.corpus.writing import import_corpora

    gc.enable()
    for problem in import_corpora(corpora, output, language, sample_rate, transcribed=not no_text, **flags):
        logger.warning("Left out: %s", problem)


@command.command()
@click.argument("data", type=PATH)
@click.option("--no-feats", is_flag=True, help="feats.scp may be missing.")
@click.option("--no-text", is_flag=True, help="text may be missing.")
@click.option("--no-wav", is_flag=True, help="wav.scp may be missing.")
@click.option("--no-spk-sort", is_flag=True, help="Speakers need not sort in the same order as utterances.")
@click.option("--non-print", is_flag=True, hidden=True, expose_value=False)
def validate(data: Path, no_feats: bool, no_text: bool, no_wav: bool, no_spk_sort: bool) -> None:
    """List errors by file and line, as utils/validate_data_dir.sh. Changes nothing."""
    from kaldiwrap.corpus.datadir import validation

    is_optional = {"feats.scp": no_feats, "text": no_text, "wav.scp": no_wav}
    required = [name for name in is_optional if not is_optional[name]]
    _kaldi_options.print_validation_report(validation.validate_data_dir(data, required, not no_spk_sort), data)


@command.command()
@click.argument("data", type=PATH)
@click.option("--utt-extra-files", metavar="NAMES", default="", help="More files keyed by utterance.")
@click.option("--spk-extra-files", metavar="NAMES", default="", help="More files keyed by speaker.")
def fix(data: Path, utt_extra_files: str, spk_extra_files: str) -> None:
    """Sort the files and keep the utterances common to all, as utils/fix_data_dir.sh.

    Each file that changes is backed up in DATA/.backup.
    """
    from kaldiwrap.corpus.datadir import repair
    from kaldiwrap.corpus.datadir.directory import KeyType

    extra = dict.fromkeys(utt_extra_files.split(), KeyType.UTTERANCE)
    repair.fix_data_dir(data, extra | dict.fromkeys(spk_extra_files.split(), KeyType.SPEAKER))


@command.command()
@_output
@click.argument("sources", metavar="SOURCE...", nargs=-1, required=True, type=PATH)
@click.option("--extra-files", metavar="NAMES", default="", help="More files keyed by utterance.")
def combine(output: Path, sources: Sequence[Path], extra_files: str) -> None:
    """Combine data directories. The OUTPUT comes first, as in utils/combine_data.sh."""
    from kaldiwrap.corpus.datadir import combining
    from kaldiwrap.corpus.datadir.directory import KeyType
    from kaldiwrap.corpus.datadir.repair import read_consistent_data_dir, save_data_dir

    if not sources[-1].exists():
        raise click.UsageError(f"There is no {sources[-1]}. The output comes first, as in combine_data.sh.")
    extra = dict.fromkeys(extra_files.split(), KeyType.UTTERANCE)
    parts = [read_consistent_data_dir(source, extra) for source in sources]
    if any("segments" in part.tables for part in parts):
        parts = [part if "segments" in part.tables else _ensure_durations(part) for part in parts]
    save_data_dir(combining.combine_data_dirs(parts), output, sources)


@command.command()
@_source
@click.argument("rest", metavar="[COUNT] OUTPUT", nargs=-1, required=True)
@click.option("--first", is_flag=True, help="The first COUNT.")
@click.option("--last", is_flag=True, help="The last COUNT.")
@click.option("--shortest", is_flag=True, help="The COUNT shortest.")
@click.option("--random", is_flag=True, help="COUNT at random, the same on every run.")
@click.option("--per-spk", is_flag=True, help="COUNT per speaker.")
@click.option("--speakers", is_flag=True, help="Whole speakers at random, until there are COUNT utterances.")
@click.option("--utt-list", metavar="FILE", type=PATH, help="The utterances in this file's first column.")
@click.option("--spk-list", metavar="FILE", type=PATH, help="The speakers in this file's first column.")
def subset(source: Path, rest: Sequence[str], utt_list: Path | None, spk_list: Path | None, **flags: bool) -> None:
    """Select utterances, as utils/subset_data_dir.sh: by default, COUNT evenly spaced in SOURCE."""
    from kaldiwrap.corpus.datadir import subsets
    from kaldiwrap.corpus.datadir.repair import read_consistent_data_dir, save_data_dir

    methods = [method for method in flags if flags[method]]
    list_paths = [path for path in (utt_list, spk_list) if path]
    if len(methods) + len(list_paths) > 1:
        raise click.UsageError("Give only one way to choose the utterances.")
    if len(rest) != (1 if list_paths else 2) or not (list_paths or (rest[0].isdecimal() and rest[0].strip("0"))):
        raise click.UsageError("Give SOURCE, a COUNT above 0 and OUTPUT; with a list, give no COUNT.")
    data = read_consistent_data_dir(source)
    if list_paths:
        selected = subsets.select_from_list(data, list_paths[0], by_speaker=bool(spk_list))
    else:
        data = _ensure_durations(data) if flags["shortest"] and "utt2num_frames" not in data.tables else data
        selected = subsets.select_subset(data, int(rest[0]), *methods)
    save_data_dir(data.select_utterances(selected), Path(rest[-1]), [source, *list_paths])


@command.command("hold-out")
@_kaldi_options.make_path_arguments("source", "rest", "held_out")
@click.option(
    "--cv-spk-percent", metavar="P", type=_PERCENT, default=10, help="The percentage of speakers to hold out."
)
def hold_out(source: Path, rest: Path, held_out: Path, cv_spk_percent: float) -> None:
    """Hold out some speakers, as utils/subset_data_dir_tr_cv.sh."""
    from kaldiwrap.corpus.datadir import subsets
    from kaldiwrap.corpus.datadir.repair import read_consistent_data_dir, save_data_dir

    if rest.resolve() == held_out.resolve():
        raise click.UsageError("The two parts need two directories.")
    data = read_consistent_data_dir(source)
    selected = subsets.select_held_out(data, cv_spk_percent)
    save_data_dir(data.select_utterances(data.utt2spk.keys() - selected), rest, [source])
    save_data_dir(data.select_utterances(selected), held_out, [source])


@command.command()
@_source
@_output
@click.option("--utt-prefix", metavar="TEXT", default="", help="A prefix for utterance ids.")
@click.option("--spk-prefix", metavar="TEXT", default="", help="A prefix for speaker ids.")
def copy(source: Path, output: Path, utt_prefix: str, spk_prefix: str) -> None:
    """Copy a data directory, optionally with id prefixes, as utils/copy_data_dir.sh."""
    from kaldiwrap.corpus.datadir.combining import add_id_prefixes
    from kaldiwrap.corpus.datadir.repair import read_consistent_data_dir, save_data_dir

    save_data_dir(add_id_prefixes(read_consistent_data_dir(source), utt_prefix, spk_prefix), output, [source])


@command.command("perturb-speed")
@_source
@_output
@click.option("--factors", metavar="F,F", default="0.9,1.0,1.1", callback=_kaldi_options.parse_numbers, help="Speeds.")
def perturb_speed(source: Path, output: Path, factors: Sequence[str]) -> None:
    """Augment data by speed perturbation, as utils/data/perturb_data_dir_speed_3way.sh. SoX must be on PATH."""
    from kaldiwrap.corpus.datadir import combining
    from kaldiwrap.corpus.datadir.repair import read_consistent_data_dir, save_data_dir

    speeds = [click.FloatRange(0.5, 2)(factor) for factor in factors]
    data = _ensure_durations(read_consistent_data_dir(source))
    copies = [combining.perturb_data_dir_speed(data, speed) for speed in speeds]
    save_data_dir(combining.combine_data_dirs(copies), output, [source])


@command.command()
@_source
@click.argument("dictionary", metavar="DICT", type=PATH)
@_output
def compounds(source: Path, dictionary: Path, output: Path) -> None:
    """Join the words of the transcripts into the compounds that `kaldiwrap lexicon compounds` put in DICT."""
    from kaldiwrap.corpus.datadir.repair import read_consistent_data_dir, save_data_dir
    from kaldiwrap.steps.dict_compounds import join_compounds_in_data

    save_data_dir(join_compounds_in_data(read_consistent_data_dir(source), dictionary), output, [source, dictionary])


def _ensure_durations(data: DataDir) -> DataDir:
    if "utt2dur" in data.tables:  # The usual case avoids importing the audio libraries.
        return data
    from kaldiwrap.corpus.kaldi_dir import add_utt2dur

    return add_utt2dur(data)
