"""EyeLike for shapes that are known only at run time."""

from __future__ import annotations

from converter.graph.opsets.operations import Operation
from converter.graph.opsets.writer import Rewritten, Writer


def compared_ranges(w: Writer, op: Operation) -> Rewritten:
    x = op.input(0)
    rows, columns = (w.op("Range", 0, w.length(x, axis), 1) for axis in (0, 1))
    on_diagonal = w.op("Equal", w.unsqueeze(w.op("Add", rows, op["k"]), 1), columns)
    return w.cast(on_diagonal, op["dtype"] or x.required_dtype())
