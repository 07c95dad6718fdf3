from pathlib import Path
from typing import Any

import click

from kaldiwrap.cli import _options
from kaldiwrap.cli._options import PATH, make_search_range


@click.command()
@click.argument("model_dir", type=PATH)
@click.argument("lang", type=PATH)
@_options.make_output_option("MODEL", "The output model directory.")
@click.option(
    "--mfcc-config", metavar="FILE", type=PATH, default="conf/mfcc.conf", show_default=True, help="As in training."
)
@click.option("--lm", metavar="ARPA", type=PATH, help="A language model. Default: LANG's G.fst.")
@_options.make_language_option("The language of the words. Default: English, if the phones are ARPAbet.")
@_options.make_paths_option("--dev", "dev", "CORPUS", "A development set to tune weights, beams and confidence on.")
@click.option("--lm-weight", metavar="W", type=make_search_range("lm_weight"), help="The best LMWT in Kaldi's scoring.")
@click.option("--word-penalty", metavar="P", type=make_search_range("word_penalty"), help="Its word insertion penalty.")
@_options.active_jobs
def command(output: Path, **experiment: Any) -> None:
    """Convert a Kaldi GMM experiment to a model.

    For example: kaldiwrap import exp/tri3 data/lang_test -o model
    """
    from kaldiwrap.recipe.importing.experiment import KaldiExperiment, import_model

    import_model(KaldiExperiment(**experiment), output)
