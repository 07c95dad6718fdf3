from pathlib import Path
from typing import Any

import click

from kaldiwrap.cli import _kaldi_options, _options
from kaldiwrap.cli._options import PATH

_directories = _options.compose_decorators(
    click.argument("data", type=PATH),
    click.argument("log_dir", type=PATH, required=False),
    click.argument("archive_dir", type=PATH, required=False),
)
_compress = _kaldi_options.make_bool_option("--compress", True, "Compress features to about one byte per value.")


@click.group(context_settings=_kaldi_options.CONTEXT_SETTINGS)
def command() -> None:
    """Compute features for a Kaldi data directory.

    By default, logs go to DATA/log and archives to DATA/data.
    """


@command.command()
@_directories
@click.option("--mfcc-config", metavar="FILE", type=PATH, default="conf/mfcc.conf", help="Kaldi's MFCC options.")
@_compress
@_kaldi_options.make_ignored_options("--write-utt2num-frames", "--write-utt2dur")
@_kaldi_options.job_options
def mfcc(
    data: Path, log_dir: Path | None, archive_dir: Path | None, mfcc_config: Path, compress: bool, **job_options: Any
) -> None:
    """Write feats.scp, as steps/make_mfcc.sh does."""
    from kaldiwrap.steps.features import FeatureDirectories, make_mfcc

    with _kaldi_options.use_jobs(**job_options) as num_jobs:
        make_mfcc(FeatureDirectories.with_defaults(data, log_dir, archive_dir), mfcc_config, num_jobs, compress)


@command.command()
@_directories
@_kaldi_options.make_ignored_options("--nj", "--cmd")
def cmvn(data: Path, log_dir: Path | None, archive_dir: Path | None) -> None:
    """Write cmvn.scp, as steps/compute_cmvn_stats.sh does."""
    from kaldiwrap.steps.features import FeatureDirectories, compute_cmvn

    compute_cmvn(FeatureDirectories.with_defaults(data, log_dir, archive_dir))


@command.command("model")
@_options.model
@_directories
@_compress
@_kaldi_options.job_options
def write_model_feature_files(
    model: Path, data: Path, log_dir: Path | None, archive_dir: Path | None, compress: bool, **job_options: Any
) -> None:
    """Write the feats.scp and cmvn.scp with which Kaldi's scripts can use MODEL/am."""
    from kaldiwrap.model.manifest import Manifest
    from kaldiwrap.steps.features import FeatureDirectories, write_model_features

    with _kaldi_options.use_jobs(**job_options):
        directories = FeatureDirectories.with_defaults(data, log_dir, archive_dir)
        write_model_features(directories, Manifest.load(model).front_end, model / "conf/mfcc.conf", compress)
