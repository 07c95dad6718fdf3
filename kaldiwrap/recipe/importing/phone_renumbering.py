"""Renumbering the phones of a tree and its models, without changing any score.

`old_phone_ids` is indexed by new phone id, from 0. New phones that have the same old phone share its pdfs.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kaldiwrap.acoustic.context_dependency import PDF_CLASS_KEY, ContextDependency, TreeNode
from kaldiwrap.acoustic.gmm import GmmHmm
from kaldiwrap.acoustic.transition_model import HmmState
from kaldiwrap.runtime.process import build_command, run_pipeline


def renumber_tree(source: Path, target: Path, old_phone_ids: Sequence[int]) -> None:
    tree = ContextDependency.load(source)
    replace(tree, nodes=_renumber_subtree(iter(tree.nodes), old_phone_ids)).save(target)


def _renumber_subtree(nodes: Iterator[TreeNode], old_phone_ids: Sequence[int]) -> list[TreeNode]:
    """Consume one subtree of `nodes`. Only tables recurse, because splits nest too deeply."""
    subtree, num_pending = list[TreeNode](), 1
    while num_pending:
        node, num_pending = next(nodes), num_pending - 1
        if node.kind == b"TE" and node.key != PDF_CLASS_KEY:
            children = [_renumber_subtree(nodes, old_phone_ids) for _ in range(node.num_children)]
            subtree.append(node._replace(num_children=len(old_phone_ids)))
            for old_id in old_phone_ids:
                subtree += children[old_id] if old_id < len(children) else [TreeNode(b"NULL")]
            continue
        if node.kind == b"SE" and node.key != PDF_CLASS_KEY:
            new_ids = np.flatnonzero(np.isin(old_phone_ids, np.frombuffer(node.yes_set, "<i4")))
            node = node._replace(yes_set=new_ids.astype("<i4").tobytes())
        subtree.append(node)
        num_pending += node.num_children
    return subtree


def renumber_model(source: Path, target: Path, old_phone_ids: Sequence[int]) -> str:
    """Write the renumbered model to `target`, and return its topology as text."""
    model = GmmHmm.load(source)
    entries = [
        _format_topology_entry(states, phones)
        for index, states in enumerate(model.topology.entries)
        if (phones := [new for new, old in enumerate(old_phone_ids) if model.topology.entry_of[old] == index])
    ]
    topology = f"<Topology>\n{''.join(entries)}</Topology>\n"

    states_of = defaultdict(list)
    for _, group in itertools.groupby(range(1, len(model.transition_state_of)), model.transition_state_of.item):
        first, *_ = ids = list(group)
        log_probs = " ".join(map(str, model.log_probabilities[ids]))
        states_of[model.phone_of.item(first)].append((f"{model.state_of[first]} {model.pdf_of[first]}", log_probs))
    rows = [
        (f"{new} {state_and_pdf}", log_probs)
        for new, old in enumerate(old_phone_ids)
        for state_and_pdf, log_probs in states_of[old]
    ]
    triples, all_log_probs = (" ".join(column) for column in zip(*rows, strict=True))
    text = f"<TransitionModel> {topology} <Triples> {len(rows)} {triples} </Triples> "
    text += f"<LogProbs> [ 0 {all_log_probs} ]\n</LogProbs> </TransitionModel>\n"
    encoded = run_pipeline(build_command("copy-transition-model", "-", "-", binary=True), stdin=[text.encode()])
    replace(model, encoded_transitions=encoded).save_with_gmm(model.gmm, target)
    return topology


def _format_topology_entry(states: Sequence[HmmState], phones: Sequence[int]) -> str:
    lines = ["<TopologyEntry>", "<ForPhones>", " ".join(map(str, phones)), "</ForPhones>"]
    for index, (pdf_class, arcs) in enumerate(states):
        fields = [f"<PdfClass> {pdf_class}"] if pdf_class >= 0 else []
        fields += (f"<Transition> {target} {probability:.7g}" for target, probability in arcs)
        lines.append(" ".join([f"<State> {index}", *fields, "</State>"]))
    return "\n".join([*lines, "</TopologyEntry>\n"])
