"""Building an HCLG graph directory, with the layout of Kaldi's `mkgraph.sh`."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from kaldiwrap.errors import InputError
from kaldiwrap.formats.fst import parse_const_fst, save_const_fst
from kaldiwrap.formats.kaldi_text import read_symbols, write_rows
from kaldiwrap.lang.directory import Lang
from kaldiwrap.runtime.process import build_command, run_pipeline
from kaldiwrap.runtime.stage_cache import define_stage

# Optional files of a lang directory, which are copied to the graph directory.
RESCORING_DIRECTORY = "rescoring"
COMPOUNDS_FILE = "compounds.json"
PHONE_TABLES = (
    "phones.txt",
    *(f"phones/{name}.*" for name in ("word_boundary", "silence", "optional_silence", "disambig")),
)
_LANG_TABLES = (f"{RESCORING_DIRECTORY}/*", COMPOUNDS_FILE, "words.txt", *PHONE_TABLES)


@define_stage(version=3)
def build_graph(output_directory: Path, lang_directory: Path, am_directory: Path) -> None:
    from kaldiwrap.decoding.hclg import ContextDependency, GraphTransitions, compile_hclg  # Lazy: rarely needed.

    require_same_phones(lang_directory, am_directory)
    lg = run_pipeline(
        build_command("fsttablecompose", lang_directory / "L_disambig.fst", lang_directory / "G.fst"),
        build_command("fstdeterminizestar", use_log=True),
        build_command("fstminimizeencoded"),
        build_command("fstpushspecial"),
        build_command("fstconvert", "--fst_type=const"),
    )
    tree, transitions = ContextDependency.load(am_directory / "tree"), GraphTransitions.load(am_directory)
    hclg = compile_hclg(parse_const_fst(lg), Lang(lang_directory).read_ids("phones/disambig.int"), tree, transitions)
    save_const_fst(output_directory / "HCLG.fst", hclg)
    write_rows(output_directory / "num_pdfs", [[transitions.pdf.max() + 1]])
    copy_tables(lang_directory, output_directory)


def remove_words(output_directory: Path, graph_directory: Path, word_ids: Iterable[int]) -> None:
    """Write a copy of `graph_directory` with no path through `word_ids`."""
    write_rows(output_directory / "removed.int", ([word] for word in word_ids))
    run_pipeline(
        build_command("fstconvert", "--fst_type=vector", graph_directory / "HCLG.fst"),
        build_command("fstrmsymbols", output_directory / "removed.int", remove_arcs=True, apply_to_output=True),
        build_command("fstconnect"),
        build_command("fstconvert", "--fst_type=const", "-", output_directory / "HCLG.fst"),
    )
    copy_tables(graph_directory, output_directory)


def require_same_phones(directory: Path, am_directory: Path) -> None:
    """Compare the `phones.txt` files, since Kaldi silently decodes nonsense if they differ."""
    actual, expected = (
        {(phone_id, phone) for phone, phone_id in read_symbols(parent / "phones.txt").items() if phone[0] != "#"}
        for parent in (directory, am_directory)
    )
    if difference := actual ^ expected:
        phone_id, phone = min(difference)
        table = "this table" if (phone_id, phone) in actual else "the model"
        message = f"its phones differ from those of the model in {am_directory}"
        raise InputError(f"{message}: only {table} has {phone} with id {phone_id}", directory / "phones.txt")


def copy_tables(source_directory: Path, graph_directory: Path, patterns: Iterable[str] = _LANG_TABLES) -> None:
    for pattern in patterns:
        for path in source_directory.glob(pattern):
            target = graph_directory / path.relative_to(source_directory)
            target.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, target)
