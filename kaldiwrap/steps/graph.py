"""Replaces `mkgraph.sh`, which builds HCLG."""

import io
import logging
from pathlib import Path

from kaldiwrap.acoustic.context_dependency import ContextDependency
from kaldiwrap.acoustic.transition_model import read_transition_model
from kaldiwrap.decoding.graph import COMPOUNDS_FILE, RESCORING_DIRECTORY, build_graph, copy_tables, remove_words
from kaldiwrap.formats.atomic_write import rename_on_success
from kaldiwrap.formats.kaldi_text import write_rows
from kaldiwrap.lang.directory import Lang
from kaldiwrap.runtime.process import build_command, run_pipeline
from kaldiwrap.steps.directories import create_step_output, require_files
from kaldiwrap.steps.model_dir import ModelDir

logger = logging.getLogger(__name__)

TRANSITION_SCALE = 1.0
SELF_LOOP_SCALE = 0.1
_SCORING_TABLES = ("phones/align_lexicon.*", "phones/silence.csl")


def make_graph(
    lang_directory: Path,
    model_directory: Path,
    output_directory: Path,
    transition_scale: float = TRANSITION_SCALE,
    self_loop_scale: float = SELF_LOOP_SCALE,
    remove_oov: bool = False,
) -> None:
    """Build HCLG. Wider contexts, chain models and other scales use Kaldi's slower, general `compile-graph`."""
    required = "L_disambig.fst", "G.fst", "words.txt", "phones.txt", "phones/disambig.int", "phones/silence.csl"
    lang, model = Lang(require_files(lang_directory, "lang", *required)), ModelDir(model_directory)
    model.require_phones_of(lang.directory)
    stale_patterns = ("HCLG.fst", "phones/*", COMPOUNDS_FILE, f"{RESCORING_DIRECTORY}/*")
    with create_step_output(output_directory, "graph", stale_patterns, [lang_directory]) as (directory, scratch, _):
        hclg, tree_path = directory / "HCLG.fst", model.directory / "tree"
        if (transition_scale, self_loop_scale) == (TRANSITION_SCALE, SELF_LOOP_SCALE) and has_standard_hmms(model):
            run_pipeline(build_command("copy-transition-model", model.model_path, scratch / "final.mdl", binary=True))
            for path in (tree_path, lang.directory / "phones.txt"):
                (scratch / path.name).symlink_to(path)
            build_graph(directory, lang.directory, scratch)
        else:
            inputs = tree_path, model.model_path, lang.directory / "L_disambig.fst", lang.directory / "G.fst"
            scales = {"transition_scale": transition_scale, "self_loop_scale": self_loop_scale}
            disambiguation = lang.directory / "phones/disambig.int"
            run_pipeline(build_command("compile-graph", *inputs, hclg, read_disambig_syms=disambiguation, **scales))
            write_rows(directory / "num_pdfs", [[ContextDependency.load(tree_path).num_pdfs]])
            copy_tables(lang.directory, directory)
        if remove_oov:
            (scratch / "pruned").mkdir()
            with rename_on_success(scratch / "pruned/HCLG.fst", hclg):
                remove_words(scratch / "pruned", directory, lang.read_ids("oov.int"))
        copy_tables(lang.directory, directory, _SCORING_TABLES)
    logger.info("The graph is in %s", output_directory)


def has_standard_hmms(model_dir: ModelDir) -> bool:
    """Return whether the context is at most a triphone, and each emitting HMM state's pdf class is its index."""
    tree = ContextDependency.load(model_dir.directory / "tree")
    data = run_pipeline(build_command("copy-transition-model", model_dir.model_path, "-", binary=True))
    try:
        entries = read_transition_model(io.BytesIO(data), model_dir.model_path).topology.entries
    except ValueError:  # A chain topology, with separate pdf classes for self-loops.
        return False
    return not tree.has_wide_context and all(
        pdf_class == index or (pdf_class < 0 and not arcs)
        for entry in entries
        for index, (pdf_class, arcs) in enumerate(entry)
    )
