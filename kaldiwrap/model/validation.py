"""Validation of an untrusted model's files before Kaldi reads them.

Digests detect corruption, but a model's author also writes its digests. Kaldi trusts the sizes and indices that
it reads: it allocates whatever a header requests, and decodes without bounds checks.
"""

import json
import struct
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from kaldiwrap.acoustic.context_dependency import PDF_CLASS_KEY, ContextDependency
from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.acoustic.head import HEAD_FILE, EncoderHead
from kaldiwrap.decoding.graph import COMPOUNDS_FILE, RESCORING_DIRECTORY
from kaldiwrap.decoding.model_factory import AcousticModelSpec
from kaldiwrap.errors import InputError
from kaldiwrap.features.front_end import FrontEnd
from kaldiwrap.formats import binary
from kaldiwrap.formats.binary import Ints
from kaldiwrap.formats.fst import Fst, parse_const_fst
from kaldiwrap.formats.kaldi_text import read_rows, read_symbols
from kaldiwrap.text.language_packs import is_language_code

_MAX_TREE_DEPTH = 2000
_MAX_EPSILON_PATH_ARCS = 200
_PARSE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, EOFError, OverflowError, RecursionError)


@contextmanager
def wrap_parse_errors(model_directory: Path, name: str) -> Iterator[Path]:
    """Yield the path of the model file `name`, and convert the block's parse errors to an InputError naming it."""
    try:
        yield model_directory / name
    except (*_PARSE_ERRORS, struct.error) as error:
        raise InputError(f"the model is damaged: {name} is not valid ({error})", model_directory) from error


def require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _require_range(name: str, values: Collection[int], start: int, stop: int) -> None:
    for value in (min(values), max(values)) if values else ():
        require(start <= value < stop, f"it has {name} {value}, expected {start} to {stop - 1}")


def validate_acoustic_model(model_directory: Path, front_end: FrontEnd, spec: AcousticModelSpec) -> GmmHmm:
    with wrap_parse_errors(model_directory, "am/phones.txt") as path:
        phone_count = _count_symbols(path)
    with wrap_parse_errors(model_directory, "am/final.mdl") as path:
        model = _load_validated_gmm(path, phone_count)
    with wrap_parse_errors(model_directory, "am/final.alimdl") as path:
        if path.exists():
            alignment_model = _load_validated_gmm(path, phone_count)
            is_compatible = np.array_equal(alignment_model.gmm.sizes, model.gmm.sizes)
            is_compatible &= alignment_model.gmm.feature_dim == model.gmm.feature_dim
            is_compatible &= np.array_equal(alignment_model.pdf_of, model.pdf_of)
            require(is_compatible, "its mixture sizes, feature dimension or pdfs differ from final.mdl's")
    with wrap_parse_errors(model_directory, "am/final.mat") as path:
        lda_matrix = binary.load_matrix(path)
        expected_shape = model.gmm.feature_dim, (2 * front_end.context + 1) * front_end.feature_dim
        require(lda_matrix.shape == expected_shape, f"it has shape {lda_matrix.shape}, expected {expected_shape}")
        require(np.isfinite(lda_matrix).all(), "some values are not finite")
    with wrap_parse_errors(model_directory, "am/tree") as path:
        _validate_tree(ContextDependency.parse(path.read_bytes(), path), phone_count, model.gmm.num_pdfs)
    if spec.encoder:
        with wrap_parse_errors(model_directory, "am/final.mdl"):
            require(not model.gmm.tying, "it has tied mixtures, which an encoder model does not support")
        EncoderHead.load(model_directory / "am" / HEAD_FILE, spec.encoder.feature_dim, model.num_pdfs)
    return model


def validate_phone_tables(model_directory: Path) -> None:
    with wrap_parse_errors(model_directory, "graph/phones.txt") as path:
        phone_count = _count_symbols(path)
    for name in ("word_boundary", "silence"):
        with wrap_parse_errors(model_directory, f"graph/phones/{name}.int") as path:
            _require_range("phone id", [int(row[0]) for row in read_rows(path)], 1, phone_count)


def validate_graph(model_directory: Path, model: GmmHmm) -> None:
    word_count = len((model_directory / "graph/words.txt").read_bytes().splitlines())
    with wrap_parse_errors(model_directory, "graph/HCLG.fst") as path:
        graph = parse_const_fst(path.read_bytes())
        _validate_fst(graph, len(model.pdf_of), word_count)
    with wrap_parse_errors(model_directory, f"graph/{COMPOUNDS_FILE}") as path:
        for words, pronunciations in json.loads(path.read_bytes()).values() if path.exists() else ():
            require(words and all(word in range(1, word_count) for word in words), "a word id is not in words.txt")
            for phones, starts in pronunciations:
                is_valid = len(starts) == len(words) and all(start in range(len(phones)) for start in starts)
                require(is_valid, "a compound's start indices do not match its words and phones")
    with wrap_parse_errors(model_directory, f"graph/{RESCORING_DIRECTORY}/index.json") as path:
        if path.parent.exists():
            _validate_rescoring_index(json.loads(path.read_bytes()), graph, word_count)


def _validate_rescoring_index(index: dict[str, Any], graph: Fst, word_count: int) -> None:
    ids, tokens, members = index["ids"], index["tokens"], index["members"]
    has_token = np.zeros(word_count, bool)
    has_token[[0, *ids]] = True
    require(len(ids) == len(tokens) and min(ids) > 0 and has_token[graph.output].all(), "a word has no token")
    require(members and all(map(is_language_code, members)), "expected language codes as the LM names")
    member_tokens = [value for rows in members.values() for phrase, token in rows for value in (*phrase, token)]
    require({*map(type, tokens), *map(type, member_tokens)} == {str}, "a token is not a string")


def _count_symbols(path: Path) -> int:
    ids = read_symbols(path).values()
    require(sorted(ids) == list(range(len(ids))), "its symbols must be numbered from 0, with no gap")
    return len(ids)


def _load_validated_gmm(path: Path, phone_count: int) -> GmmHmm:
    model = GmmHmm.load(path)
    gmm, max_pdf = model.gmm, int(model.pdf_of.max())
    _require_range("phone id", [int(model.phone_of.max())], 0, phone_count)
    require(max_pdf == gmm.num_pdfs - 1, f"its transition model has {max_pdf + 1} pdfs, and its GMM {gmm.num_pdfs}")
    # A Gaussian with weight 0 has a gconst of minus infinity.
    is_finite = np.isfinite(gmm.coefficients[:, :-1]).all() and gmm.coefficients[:, -1].max() < np.inf
    require(is_finite and gmm.sizes.min() > 0, "a mixture is empty or has values that are not finite")
    if gmm.tying:
        require(np.isin(gmm.tying.pdf_to_codebook, range(len(gmm.sizes))).all(), "a codebook is missing")
    return model


def _validate_tree(tree: ContextDependency, phone_count: int, pdf_count: int) -> None:
    nodes, questions = set(tree.nodes), {node.yes_set for node in tree.nodes}
    _require_range("context width", [tree.context_width], 1, 4)
    _require_range("central position", [tree.central_position], 0, tree.context_width)
    _require_range("depth", [tree.depth], 0, _MAX_TREE_DEPTH)
    _require_range("pdf", [node.pdf for node in nodes], 0, pdf_count)
    _require_range("question key", [node.key for node in nodes], PDF_CLASS_KEY, tree.context_width)
    _require_range("table size", [node.num_children for node in nodes if node.kind == b"TE"], 1, phone_count + 1)
    _require_range("question size", [len(question) // 4 for question in questions], 0, phone_count + 1)
    _require_range("phone id", [np.frombuffer(b"".join(questions), "<u4").max(initial=0)], 0, phone_count)


def _validate_fst(graph: Fst, transition_count: int, word_count: int) -> None:
    limits = {"target": len(graph.final), "input": transition_count, "output": word_count}
    for name, limit in limits.items():
        values = getattr(graph, name)
        _require_range(f"an arc with {name}", [values.min(), values.max()], 0, limit)
    _require_range("start state", [graph.start], 0, len(graph.final))
    require(np.isfinite(graph.cost).all() and graph.final.min() > -np.inf, "some costs are not finite")
    # The decoder would never terminate on an epsilon cycle.
    epsilons = np.flatnonzero(graph.input == 0)
    source, target = graph.source[epsilons], graph.target[epsilons]
    _require_one_frame_path(graph, source, target)
    for _ in range(_MAX_EPSILON_PATH_ARCS):
        if not len(source):
            return
        is_reached = np.zeros(len(graph.final), bool)
        is_reached[target] = True
        source, target = source[is_reached[source]], target[is_reached[source]]
    raise ValueError(f"it has an epsilon cycle, or an epsilon path of at least {_MAX_EPSILON_PATH_ARCS} arcs")


def _require_one_frame_path(graph: Fst, epsilon_sources: Ints, epsilon_targets: Ints) -> None:
    """Require a one-frame path, without which `LatticeDecoder` would wait indefinitely for its sentinel."""
    states = np.array([graph.start], np.int32)
    for _ in range(_MAX_EPSILON_PATH_ARCS):
        starts, ends = (np.searchsorted(graph.source, states, side) for side in ("left", "right"))
        if any(graph.input[start:end].any() for start, end in zip(starts, ends, strict=True)):
            return
        states = np.array(sorted({*epsilon_targets[np.isin(epsilon_sources, states)].tolist()}), np.int32)
        require(len(states), "it accepts no speech")
