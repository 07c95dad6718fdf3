from pathlib import Path

import click

from kaldiwrap.cli import _kaldi_options

_SCALE = click.FloatRange(0, 100)


@click.command(context_settings=_kaldi_options.CONTEXT_SETTINGS)
@_kaldi_options.make_path_arguments("lang", "model_dir", "graph")
@click.option("--transition-scale", metavar="S", type=_SCALE, default=1.0, help="Scale of transition costs.")
@click.option("--self-loop-scale", metavar="S", type=_SCALE, default=0.1, help="Use 1.0 for chain models.")
@click.option("--remove-oov", is_flag=True, help="Remove the OOV word from the graph.")
@click.option("--mono", "--left-biphone", "--quinphone", is_flag=True, hidden=True, expose_value=False)
@_kaldi_options.make_ignored_options("--nj", "--cmd")
def command(
    lang: Path, model_dir: Path, graph: Path, transition_scale: float, self_loop_scale: float, remove_oov: bool
) -> None:
    """Build the decoding graph HCLG.fst, as utils/mkgraph.sh does."""
    from kaldiwrap.steps.graph import make_graph

    make_graph(lang, model_dir, graph, transition_scale, self_loop_scale, remove_oov)
