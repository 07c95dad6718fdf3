from pathlib import Path
from typing import Any

import click

from kaldiwrap.cli import _kaldi_options
from kaldiwrap.cli._kaldi_options import POSITIVE
from kaldiwrap.cli._options import PATH

_MAX_ACTIVE = click.IntRange(201, 2**31 - 1)  # Kaldi's --min-active is 200.


@click.command(context_settings=_kaldi_options.CONTEXT_SETTINGS)
@_kaldi_options.make_path_arguments("graph", "data", "decode_dir")
@click.option("--fmllr/--no-fmllr", default=None, help="Use per-speaker fMLLR. Default: if there is a final.alimdl.")
@click.option("--transform-dir", metavar="DIR", type=PATH, help="A directory with existing fMLLR transforms.")
@click.option("--model", metavar="FILE", type=PATH, help="Use this instead of final.mdl.")
@click.option("--iter", "iteration", metavar="N", help="Use N.mdl.")
@click.option("--acwt", metavar="W", type=POSITIVE, default=0.083333, help="The acoustic scale, for pruning.")
@click.option("--beam", metavar="B", type=POSITIVE, default=13, help="The decoding beam.")
@click.option("--lattice-beam", metavar="B", type=POSITIVE, default=6, help="The lattice beam.")
@click.option("--max-active", metavar="N", type=_MAX_ACTIVE, default=7000, help="Maximum active states per frame.")
@click.option("--first-beam", metavar="B", type=POSITIVE, default=10, help="The beam of the first pass, before fMLLR.")
@click.option("--first-max-active", metavar="N", type=_MAX_ACTIVE, default=2000, help="--max-active of the first pass.")
@_kaldi_options.make_ignored_options("--num-threads", "--parallel-opts", "--max-fmllr-jobs")
@_kaldi_options.scoring_options
@_kaldi_options.job_options
def command(
    graph: Path,
    data: Path,
    decode_dir: Path,
    transform_dir: Path | None,
    model: Path | None,
    iteration: str | None,
    skip_scoring: bool,
    scoring_opts: str,
    jobs: int | None,
    cmd: str | None,
    **options: Any,
) -> None:
    """Decode a Kaldi data directory to lattices, as steps/decode.sh and decode_fmllr.sh do.

    The model is in the parent directory of DECODE_DIR. For audio files and a MODEL, use `transcribe`.
    """
    from kaldiwrap.steps.decoding import DecodeStepOptions, decode_data

    model = model or (decode_dir.parent / f"{iteration}.mdl" if iteration else None)
    with _kaldi_options.use_jobs_then_score(data, graph, decode_dir, jobs, cmd, skip_scoring, scoring_opts) as num_jobs:
        decode_data(graph, data, decode_dir, num_jobs, DecodeStepOptions(**options), model, transform_dir)
