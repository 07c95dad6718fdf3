"""The `am` commands that replace Kaldi's training and alignment scripts."""

from functools import partial
from pathlib import Path
from typing import Any

import click

from kaldiwrap.cli import _kaldi_options
from kaldiwrap.cli._kaldi_options import POSITIVE
from kaldiwrap.cli._options import Decorator, compose_decorators, make_step_range

stages = click.Group()
_stage = partial(stages.command, context_settings=_kaldi_options.CONTEXT_SETTINGS)


def _make_passes_option(flag: str, name: str, action: str) -> Decorator:
    def parse_passes(_: click.Context, __: click.Parameter, value: str | None) -> tuple[int, ...] | None:
        return None if value is None else tuple(map(click.INT, value.split()))

    return click.option(flag, name, metavar='"N N..."', callback=parse_passes, help=f"Iterations that first {action}.")


def _make_passthrough_option(flag: str, program: str) -> Decorator:
    return click.option(flag, metavar="OPTIONS", default="", help=f"Options for {program}.")


_GAUSSIANS = make_step_range("gaussians")
_GROWTH_PASSES = make_step_range("growth_passes")
_BEAM = click.FloatRange(1, 10_000)
_boost_silence = click.option(
    "--boost-silence", metavar="F", type=POSITIVE, default=1, help="Scale of silence likelihoods in alignment."
)
_training_options = compose_decorators(
    click.option("--num-iters", "num_passes", metavar="N", type=make_step_range("passes"), help="EM iterations."),
    click.option("--max-iter-inc", "growth_passes", metavar="N", type=_GROWTH_PASSES, help="Iterations that mix up."),
    _make_passes_option("--realign-iters", "realign", "realign the data"),
    click.option("--beam", metavar="B", type=make_step_range("beam"), help="The alignment beam."),
    _boost_silence,
    _kaldi_options.job_options,
)
_triphone_parameters = compose_decorators(
    click.argument("leaves", type=make_step_range("leaves")),
    click.argument("gaussians", type=_GAUSSIANS),
    _kaldi_options.make_path_arguments("data", "lang", "ali_dir", "exp_dir"),
    _training_options,
)
_cmvn_opts = _make_passthrough_option("--cmvn-opts", "apply-cmvn")
_delta_opts = _make_passthrough_option("--delta-opts", "add-deltas")


@_stage()
@_kaldi_options.make_path_arguments("data", "lang", "exp_dir")
@click.option("--totgauss", "gaussians", metavar="N", type=_GAUSSIANS, default=1000, help="Total Gaussians.")
@_training_options
@_cmvn_opts
@_delta_opts
def train_mono(**options: Any) -> None:
    """Train monophones, as steps/train_mono.sh does."""
    _run_training("MONO", ali_dir=None, **options)


@_stage()
@_triphone_parameters
@_cmvn_opts
@_delta_opts
def train_deltas(**options: Any) -> None:
    """Train triphones, as steps/train_deltas.sh does."""
    _run_training("DELTAS", **options)


@_stage()
@_triphone_parameters
@_cmvn_opts
@_make_passthrough_option("--splice-opts", "splice-feats")
@click.option(
    "--dim", "lda_dimension", metavar="N", type=make_step_range("lda_dimension"), default=40, help="LDA dimension."
)
@_make_passes_option("--mllt-iters", "mllt", "estimate MLLT")
def train_lda_mllt(**options: Any) -> None:
    """Train on LDA+MLLT features, as steps/train_lda_mllt.sh does."""
    _run_training("LDA_MLLT", **options)


@_stage()
@_triphone_parameters
@_make_passes_option("--fmllr-iters", "fmllr", "estimate fMLLR transforms")
def train_sat(**options: Any) -> None:
    """Run speaker-adaptive training (SAT), as steps/train_sat.sh does."""
    _run_training("SAT", **options)


def _run_training(
    schedule_name: str,
    data: Path,
    lang: Path,
    ali_dir: Path | None,
    exp_dir: Path,
    jobs: int | None,
    cmd: str | None,
    boost_silence: float,
    cmvn_opts: str | None = None,
    delta_opts: str = "",
    splice_opts: str | None = None,
    **overrides: Any,
) -> None:
    from kaldiwrap.steps import training
    from kaldiwrap.steps.model_dir import FeaturePipeline

    pipeline = None if cmvn_opts is None else FeaturePipeline.parse(cmvn_opts, splice_opts, delta_opts)
    step = training.rescale_schedule(getattr(training, schedule_name), **overrides)
    with _kaldi_options.use_jobs(jobs, cmd) as num_jobs:
        training.train_model(step, data, lang, ali_dir, exp_dir, pipeline, num_jobs, boost_silence)


_alignment_parameters = compose_decorators(
    _kaldi_options.make_path_arguments("data", "lang", "model_dir", "ali_dir"),
    click.option("--beam", metavar="B", type=_BEAM, default=10, help="The alignment beam."),
    click.option("--retry-beam", metavar="B", type=_BEAM, default=40, help="The beam for retrying failed utterances."),
    _boost_silence,
    _kaldi_options.make_ignored_options("--use-graphs"),
    _kaldi_options.job_options,
)


@_stage()
@_alignment_parameters
def align_si(**options: Any) -> None:
    """Align with speaker-independent features, as steps/align_si.sh does."""
    _run_alignment(**options)


@_stage()
@_alignment_parameters
def align_fmllr(**options: Any) -> None:
    """Align with per-speaker fMLLR, as steps/align_fmllr.sh does."""
    _run_alignment(fmllr=True, **options)


@_stage()
@_alignment_parameters
@click.option("--final-beam", "lattice_beam", metavar="B", type=POSITIVE, default=20, help="The lattice beam.")
@_kaldi_options.make_bool_option("--generate-ali-from-lats", False, "Write ali.N.gz too.")
def align_fmllr_lats(generate_ali_from_lats: bool, **options: Any) -> None:
    """Write lattices for chain (LF-MMI) training, as steps/align_fmllr_lats.sh does."""
    _run_alignment(fmllr=True, from_lattices=generate_ali_from_lats, **options)


def _run_alignment(
    data: Path, lang: Path, model_dir: Path, ali_dir: Path, jobs: int | None, cmd: str | None, **options: Any
) -> None:
    from kaldiwrap.steps.alignment import AlignStepOptions, align_data

    with _kaldi_options.use_jobs(jobs, cmd) as num_jobs:
        align_data(data, lang, model_dir, ali_dir, num_jobs, AlignStepOptions(**options))
