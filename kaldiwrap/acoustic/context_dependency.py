"""Kaldi's `tree` file: the phonetic decision tree that maps a phone context and HMM state to a pdf."""

import io
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kaldiwrap.errors import InputError
from kaldiwrap.formats import binary
from kaldiwrap.formats.binary import Ints
from kaldiwrap.runtime.process import build_command, run_pipeline

PDF_CLASS_KEY = -1  # Every other key is a position in the phone context.
_BEGIN = binary.HEADER + b"ContextDependency "
_END = b"EndContextDependency "
_FIELDS = struct.Struct("<4xixi")  # A split's or table's key and size, after its token.


class TreeNode(NamedTuple):
    """A leaf (`CE`), a yes/no split (`SE`), a table with a child per value of `key` (`TE`), or `NULL`."""

    kind: bytes
    key: int = 0
    num_children: int = 0
    yes_set: bytes = b""  # Little-endian int32 values.
    pdf: int = 0


@dataclass(frozen=True)
class ContextDependency:
    """`nodes` are in preorder, because trees can be too deep for recursion."""

    path: Path
    context_width: int
    central_position: int
    nodes: list[TreeNode]
    depth: int

    @classmethod
    def load(cls, path: Path) -> ContextDependency:
        """Read a tree, using Kaldi to convert one in text or a legacy format."""
        try:
            return cls.parse(path.read_bytes(), path)
        except ValueError, EOFError, struct.error:
            return cls.parse(run_pipeline(build_command("copy-tree", path, "-", binary=True)), path)

    @classmethod
    def parse(cls, data: bytes, path: Path) -> ContextDependency:
        """Parse an untrusted binary tree, in time and memory linear in `len(data)`."""
        stream = io.BytesIO(data)
        binary.expect_token(stream, _BEGIN)
        context_width, central_position = binary.read_integer(stream), binary.read_integer(stream)
        binary.expect_token(stream, b"ToPdf ")
        offset, nodes, depth = stream.tell(), [], 0
        pending_counts = [1]  # The unread children of each open node.
        while pending_counts:
            node, offset = _parse_node(data, offset)
            nodes.append(node)
            pending_counts[-1] -= 1
            if node.kind in (b"SE", b"TE"):
                pending_counts.append(node.num_children)
                depth = max(depth, len(pending_counts))
            while pending_counts and not pending_counts[-1]:
                pending_counts.pop()
                offset += len(b"} ") if pending_counts else 0
        if data[offset:] != _END:
            raise ValueError(f"expected only {_END!r} from byte {offset}")
        return cls(path, context_width, central_position, nodes, depth)

    def save(self, path: Path) -> None:
        chunks = [_BEGIN, struct.pack("<bibi", 4, self.context_width, 4, self.central_position), b"ToPdf "]
        suffixes = [_END]  # The tokens that follow each unwritten subtree.
        for node in self.nodes:
            opening, closing = _encode_node(node)
            if node.num_children:
                chunks.append(opening)
                suffixes += [closing + suffixes.pop(), *[b""] * (node.num_children - 1)]
            else:
                chunks += [opening, closing, suffixes.pop()]
        path.write_bytes(b"".join(chunks))

    @property
    def num_pdfs(self) -> int:
        return max(node.pdf for node in self.nodes) + 1

    @property
    def has_wide_context(self) -> bool:
        """Whether the context has more than one phone on either side."""
        return self.central_position > 1 or self.context_width - self.central_position > 2

    def compute_pdfs(self, left: Ints, phone: Ints, state: Ints, phone_count: int) -> Ints:
        """Return the pdfs, (len(phone), phone_count), of each (`left`, `phone`, `state`) before each right phone."""
        if self.has_wide_context:
            raise InputError("has more than one phone of left or right context, which is not supported", self.path)
        table, right_key = np.zeros((len(phone), phone_count), np.int32), self.central_position + 1
        values_by_key = {self.central_position - 1: left, self.central_position: phone, PDF_CLASS_KEY: state}
        pending = [(np.arange(len(phone)), np.arange(phone_count))]  # The cells that reach each unvisited node.
        for kind, key, num_children, yes_set, pdf in self.nodes:
            rows, columns = pending.pop()
            if kind == b"CE":
                table[rows[:, None], columns] = pdf
            elif num_children:
                values = columns if key == right_key else values_by_key[key][rows]
                if kind == b"TE":
                    masks = [values == value for value in range(num_children)]
                else:
                    is_yes = np.zeros(phone_count, bool)
                    is_yes[np.frombuffer(yes_set, "<i4")] = True
                    masks = [is_yes[values], ~is_yes[values]]
                for mask in reversed(masks):
                    pending.append((rows, columns[mask]) if key == right_key else (rows[mask], columns))
        return table


def _parse_node(data: bytes, offset: int) -> tuple[TreeNode, int]:
    """Return the node at `offset`, and the offset after its opening tokens."""
    kind = data[offset : offset + 2]
    if kind == b"CE":
        return TreeNode(kind, pdf=struct.unpack_from("<4xi", data, offset)[0]), offset + 8
    if data.startswith(b"NULL ", offset):
        return TreeNode(b"NULL"), offset + len(b"NULL ")
    key, size = _FIELDS.unpack_from(data, offset)
    if kind not in (b"SE", b"TE") or size < 0:
        raise ValueError(f"expected a tree node at byte {offset}")
    offset += _FIELDS.size
    if kind == b"TE":
        return TreeNode(kind, key, size), offset + len(b"( ")
    return TreeNode(kind, key, 2, data[offset : offset + 4 * size]), offset + 4 * size + len(b"{ ")


def _encode_node(node: TreeNode) -> tuple[bytes, bytes]:
    """Return the bytes before and after the children of `node`."""
    if node.kind == b"SE":
        return b"SE %b%b{ " % (struct.pack("<bibi", 4, node.key, 4, len(node.yes_set) // 4), node.yes_set), b"} "
    if node.kind == b"TE":
        return b"TE %b( " % struct.pack("<bibI", 4, node.key, -4, node.num_children), b") "
    return b"CE " + struct.pack("<bi", 4, node.pdf) if node.kind == b"CE" else b"NULL ", b""
