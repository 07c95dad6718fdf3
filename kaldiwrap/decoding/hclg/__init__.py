"""HCLG compilation from L∘G with vectorised array operations.

Generic composition, determinisation and minimisation take most of `mkgraph.sh`'s time. Here their result is known
in advance: a speech HMM is three states in a row, and only neighbouring arcs can share states.
Every sequence of transition ids has the same words and cost as in Kaldi's graph.
"""

from collections.abc import Sequence

from kaldiwrap.acoustic.context_dependency import ContextDependency
from kaldiwrap.decoding.hclg.context import compose_context
from kaldiwrap.decoding.hclg.hmm_states import add_self_loops, expand_hmms
from kaldiwrap.decoding.hclg.transitions import GraphTransitions
from kaldiwrap.formats.fst import Fst

__all__ = ["ContextDependency", "GraphTransitions", "compile_hclg"]


def compile_hclg(
    lg: Fst, disambiguation_ids: Sequence[int], tree: ContextDependency, transitions: GraphTransitions
) -> Fst:
    clg, hmms = compose_context(lg, disambiguation_ids, tree, transitions)
    return add_self_loops(expand_hmms(clg, hmms, transitions), transitions)
