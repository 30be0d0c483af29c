"""Write each size that the graph computes from its formula, once, where that takes fewer nodes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

import numpy as np
from onnx import helper

from converter.graph.builder import Array
from converter.graph.editor import CountedChange, Editor
from converter.graph.failing import is_failing_graph
from converter.graph.formulas import OutOfReach
from shapeinf.dims.expr import subformulas
from shapeinf.dims.forms import Real
from shapeinf.sites import Body, Site
from shapeinf.values import formula_of

_REWRITTEN = CountedChange("node", "removed", "shape arithmetic was simplified, and each size is computed once")
_OLDEST_OPSET = 10
"""The first with Mod."""


def fold_sizes(editor: Editor) -> None:
    for body in editor.inference.graph.walk():
        if body.guard is not False and not is_failing_graph(body) and body.opsets.get("", 0) >= _OLDEST_OPSET:
            _fold_in(editor, body)


def _fold_in(editor: Editor, body: Body) -> None:
    arithmetic = _size_arithmetic(body)
    kept: set[Site] = set()
    added: set[str] = set()
    rewritten: dict[str, tuple[Site, Array]] = {}
    for site in arithmetic:
        for name in site.node.outputs:
            if name not in body.output_names and all(user in arithmetic for user in body.users(name)):
                continue
            array = _from_formulas(editor, site, name)
            steps = editor.builder(body).steps_to([array], added) if array else set()
            if array and len(steps) <= len(list(islice(_leading_to(site, arithmetic, kept), len(steps)))):
                rewritten[name] = site, array
                added |= steps
            else:
                kept.update(list(_leading_to(site, arithmetic, kept)))
    if (saved := len(arithmetic) - len(kept) - len(added)) > 0:
        editor.note(_REWRITTEN, saved)
        for name, (site, array) in rewritten.items():
            if len(site.node.outputs) > 1:
                editor.redirect(body, name, array, None)
            elif site not in kept:
                editor.replace(site, [array], None)


def _size_arithmetic(body: Body) -> dict[Site, None]:
    """The nodes whose results are formulas that come from shapes and constants alone, in order."""
    found: dict[Site, None] = {}
    for site in body.sites:
        outputs = [site.output(position) for position in range(len(site.node.outputs))]
        if site.bodies or not all(output and output.symbolic_elements and output.numbers is None for output in outputs):
            continue
        places = range(len(site.node.inputs))
        if site.operator in ("Shape", "Size") or all(_is_size(site, place, found) for place in places):
            found[site] = None
    return found


def _is_size(site: Site, position: int, arithmetic: dict[Site, None]) -> bool:
    tensor, is_outer = site.input(position), not site.body.defines(site.input_name(position))
    return tensor is None or site.producer(position) in arithmetic or (is_outer or tensor.numbers is not None)


def _leading_to(site: Site, arithmetic: dict[Site, None], kept: set[Site]) -> Iterator[Site]:
    """The nodes that would have to stay for this one, besides those that stay anyway."""

    def may_go(step: Site) -> bool:
        return step in arithmetic and step not in kept

    if may_go(site):
        yield site
        yield from filter(may_go, site.upstream(may_go))


def _from_formulas(editor: Editor, site: Site, name: str) -> Array | None:
    tensor = site.body.tensor(name)
    assert tensor is not None
    values = [formula_of(element) for element in tensor.symbolic_elements]
    # Some runtimes have no float64, and round float16 at other steps, so a formula must bring in neither.
    if any(value is None for value in values) or any(
        isinstance(part, Real) and part.bits != 32 for value in values for part in subformulas(value)
    ):
        return None
    try:
        vector = editor.formulas(site).vector(values, helper.tensor_dtype_to_np_dtype(tensor.dtype))
    except OutOfReach:
        return None
    if tensor.rank == 1:
        return vector
    return vector.builder.op("Reshape", vector, vector.builder.array(tensor.shape.static or (), np.int64))
