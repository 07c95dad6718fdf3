from collections.abc import Sequence
from pathlib import Path

import click

from kaldiwrap.cli import _kaldi_options, _options
from kaldiwrap.cli._options import PATH

_WEIGHT = click.IntRange(1, 200)


@click.command(context_settings=_kaldi_options.CONTEXT_SETTINGS)
@click.argument("data", type=PATH)
@click.argument("graph", metavar="LANG_OR_GRAPH", type=PATH)
@click.argument("decode", type=PATH)
@click.option("--min-lmwt", metavar="N", type=_WEIGHT, default=7, help="The minimum LM weight.")
@click.option("--max-lmwt", metavar="N", type=_WEIGHT, default=17, help="The maximum LM weight.")
@click.option(
    "--word-ins-penalty",
    "penalties",
    metavar="P,P",
    help="The word insertion penalties to try.",
    default="0.0,0.5,1.0",
    callback=_kaldi_options.parse_numbers,
)
@click.option("--weights-from", metavar="DECODE", type=PATH, help="Use the best weights of a scored development set.")
@_kaldi_options.make_bool_option("--decode-mbr", False, "Use minimum Bayes risk (MBR) decoding, not the best path.")
@click.option("--beam", metavar="B", type=click.FloatRange(0, min_open=True), default=6, help="For --decode-mbr.")
@_kaldi_options.make_bool_option("--split-compounds", True, "Score of_the as two words, if no reference has it.")
@_options.active_jobs
@_kaldi_options.make_ignored_options("--cmd", "--iter", "--stage", "--stats")
def command(
    data: Path,
    graph: Path,
    decode: Path,
    min_lmwt: int,
    max_lmwt: int,
    penalties: Sequence[str],
    weights_from: Path | None,
    decode_mbr: bool,
    beam: float,
    split_compounds: bool,
) -> None:
    """Compute the WER of DECODE's lattices, as local/score.sh, and print the best result.

    Writes wer_LMWT_PENALTY and scoring_kaldi/ in DECODE. An utterance with no lattice counts as deletions.
    """
    from kaldiwrap.steps.scoring import ScoringGridPoint, read_best_grid_point, score_lattices

    if min_lmwt > max_lmwt:
        raise click.UsageError("--min-lmwt is above --max-lmwt.")
    grid = [ScoringGridPoint(str(weight), penalty) for penalty in penalties for weight in range(min_lmwt, max_lmwt + 1)]
    points = [read_best_grid_point(weights_from)] if weights_from else grid
    click.echo(score_lattices(data, graph, decode, points, beam if decode_mbr else None, split_compounds))
