"""Fast HCLG compilation for a phrase list or grammar."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from kaldiwrap.decoding.graph import PHONE_TABLES, copy_tables
from kaldiwrap.decoding.hclg import ContextDependency, GraphTransitions, compile_hclg
from kaldiwrap.decoding.hclg.prefix_trees import build_prefix_tree_lg
from kaldiwrap.formats.fst import Fst, save_const_fst
from kaldiwrap.formats.kaldi_text import write_rows
from kaldiwrap.lang.directory import Lang
from kaldiwrap.lexicon import Pronunciation
from kaldiwrap.lm import WordGraph
from kaldiwrap.lm.symbols import get_symbol_ids
from kaldiwrap.text.tokens import Word

INFERRED_LANGUAGES_FILE = "guessed-languages"  # An empty marker file: some entry had no language tag.
_WORD_GRAPH_FILE = "word-graph.npz"


def write_grammar_graph(
    output_directory: Path, graph: WordGraph, pronunciations: Sequence[Sequence[Pronunciation]], model_directory: Path
) -> None:
    """Write a graph directory for `graph`. `pronunciations` is parallel to `graph.words`."""
    am_directory, default_graph_directory = model_directory / "am", model_directory / "graph"
    tree, transitions = ContextDependency.load(am_directory / "tree"), GraphTransitions.load(am_directory)
    lg = build_prefix_tree_lg(graph, pronunciations, Lang(default_graph_directory).phone_ids)
    save_const_fst(output_directory / "HCLG.fst", _add_one_frame_path(compile_hclg(lg, [], tree, transitions)))
    copy_tables(default_graph_directory, output_directory, PHONE_TABLES)
    write_rows(output_directory / "words.txt", ((word, index) for index, word in enumerate(["<eps>", *graph.words])))
    arrays = {name: value for name, value in vars(graph).items() if name != "words"}
    np.savez(output_directory / _WORD_GRAPH_FILE, **arrays)


def load_acceptor(graph_directory: Path) -> Callable[[Sequence[Word]], bool]:
    """Return a predicate for whether the grammar accepts a sentence. Inferred languages are ignored."""

    def get_symbol(word: Word) -> str:
        return word.spelling if ignore_languages else word.token

    ignore_languages = (graph_directory / INFERRED_LANGUAGES_FILE).exists()
    symbols = [get_symbol(Word.from_token(token)) for token in list(Lang(graph_directory).word_ids)[1:]]
    words = sorted(set(symbols))
    with np.load(graph_directory / _WORD_GRAPH_FILE) as arrays:
        tagged_graph = WordGraph(symbols, **{**arrays, "start": int(arrays["start"])})
    graph = dataclasses.replace(tagged_graph, words=words, word=tagged_graph.map_labels(get_symbol_ids(words, symbols)))
    return lambda sentence: math.isfinite(graph.sentence_cost(list(map(get_symbol, sentence))))


def _add_one_frame_path(hclg: Fst) -> Fst:
    """Add the path that `LatticeDecoder`'s sentinel needs. It leaves start state 0, so the arcs stay sorted."""
    arc = {"source": 0, "target": len(hclg.final), "input": 1, "output": 0, "cost": 0}
    columns = {name: np.insert(getattr(hclg, name), 0, value) for name, value in arc.items()}
    return Fst(**columns, final=np.append(hclg.final, [0]), start=0)
