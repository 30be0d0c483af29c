"""Einsum, which opset 11 lacks, as products of matrices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from converter.graph.opsets.operations import GraphValue, Operation, OpsetError
from converter.graph.opsets.writer import END, Rewritten, Writer, expansion

_ELLIPSIS = "9876543210"
"""Labels for the axes that `...` stands for, the last axis last."""


class _Term(NamedTuple):
    wire: GraphValue
    labels: str


@expansion("Einsum")
def einsum(w: Writer, op: Operation) -> Rewritten:
    left, arrow, right = op["equation"].replace(" ", "").partition("->")
    terms = [_term(op.input(position), labels) for position, labels in enumerate(left.split(","))]
    counts = Counter(label for term in terms for label in term.labels)
    batch = "".join(label for label in _ELLIPSIS if label in counts)
    once = "".join(sorted(label for label, count in counts.items() if count == 1 and label not in batch))
    wanted = right.replace("...", batch) if arrow else batch + once
    if any(len(set(term.labels)) < len(term.labels) for term in terms) or not set(wanted) <= counts.keys():
        raise OpsetError(f"opset {w.target} has no Einsum, and this one is more than products and sums")
    uneven = {label for label in counts if not _has_one_length(terms, label)}
    result, *others = (_summed(w, term, wanted + _long_labels(term)) for term in terms)
    while others:
        term, *others = others
        result = _product(w, result, term, wanted + "".join(other.labels for other in others), uneven)
    return _arranged(w, _summed(w, result, wanted), wanted)


def _term(x: GraphValue, labels: str) -> _Term:
    hidden = x.required_rank() - len(labels) + 3 if "..." in labels else 0
    return _Term(x, labels.replace("...", _ELLIPSIS[len(_ELLIPSIS) - hidden :]))


def _has_one_length(terms: Sequence[_Term], label: str) -> bool:
    """Whether the label's axes are known to be equally long, apart from those of the constant length 1."""
    dims = []
    for wire, labels in terms:
        if label in labels:
            if (shape := wire.tensor.known_shape) is None:
                return False
            dims.append(shape[labels.index(label)])
    return all(a.equals(b) is True for a, b in pairwise(dim for dim in dims if dim.constant != 1))


def _long_labels(term: _Term) -> str:
    """Einsum broadcasts an axis of length 1 that it contracts, which MatMul would not."""
    lengths = dict(zip(term.labels, term.wire.lengths or (), strict=False))
    return "".join(label for label in term.labels if lengths.get(label) != 1)


def _summed(w: Writer, term: _Term, kept: str) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    wire = w.op("ReduceSum", term.wire, w.constant(axes), keepdims=0) if axes else term.wire
    return _Term(wire, _among(term.labels, kept))


def _among(labels: str, chosen: Iterable[str]) -> str:
    return "".join(label for label in labels if label in chosen)


def _arranged(w: Writer, term: _Term, labels: str) -> GraphValue:
    """The axes in this order, with one of length 1 for each label that the term lacks."""
    order = [term.labels.index(label) for label in _among(labels, term.labels)]
    wire = term.wire if order == sorted(order) else w.op("Transpose", term.wire, perm=order)
    return w.unsqueeze(wire, *(axis for axis, label in enumerate(labels) if label not in term.labels))


def _product(w: Writer, a: _Term, b: _Term, kept: str, uneven: set[str]) -> _Term:
    """MatMul contracts one shared label and broadcasts the rest. Further shared labels are summed later."""
    a, b = _summed(w, a, kept + b.labels), _summed(w, b, kept + a.labels)
    labels = "".join(dict.fromkeys(a.labels + b.labels))
    inner = _among(labels, set(labels) - set(kept))[-1:]
    if not inner:
        return _Term(w.op("Mul", _arranged(w, a, labels), _arranged(w, b, labels)), labels)
    row = _among(a.labels, set(a.labels) - set(b.labels))[-1:] or "<"
    column = _among(b.labels, set(b.labels) - set(a.labels))[-1:] or ">"
    batch = _among(labels, set(labels) - {row, inner, column})
    left, right = _arranged(w, a, batch + row + inner), _arranged(w, b, batch + inner + column)
    if inner in uneven and _can_be_one(a, inner):
        left = w.op("Expand", left, w.slice(w.op("Shape", right), -2, -1))
    if inner in uneven and _can_be_one(b, inner):
        length = w.slice(w.op("Shape", left), -1, END)
        right = w.op("Expand", right, w.op("Concat", length, w.constant([1]), axis=0))
    return _Term(w.op("MatMul", left, right), batch + row + column)


def _can_be_one(term: _Term, label: str) -> bool:
    lengths = term.wire.lengths
    return lengths is None or lengths[term.labels.index(label)] in (None, 1)
