"""Which constants `unpin` folds. With every size as a plain number, each node has one form to rewrite."""

from __future__ import annotations

from shapeinf.inference import Inference
from shapeinf.sites import Site

FROM_SIZES = ("ConstantOfShape", "Range")
"""These make a tensor out of sizes alone."""
_CURVES = ("Ceil", "Cos", "Exp", "Floor", "Max", "Min", "Mod", "Round", "Sin")
_MOST_SIZES = 8
"""A longer vector is no shape."""


def better_unfolded(inference: Inference) -> set[Site]:
    """The nodes whose result at the exported size would not show how it goes on at others."""
    kept: set[Site] = set()
    sizes, computed = set[str](), set[str]()
    for site in inference.sites():
        if site.operator in ("Shape", "Size"):
            if site.input_name() in computed or ((x := site.input()) and x.from_data):
                sizes.add(site.output_name())
        elif (y := site.output()) and not y.from_data and site.node.inputs:
            reads_sizes = not sizes.isdisjoint(site.node.inputs)
            is_curve = site.operator in _CURVES and y.known_shape is not None and not y.shape.holds_at_most(_MOST_SIZES)
            if is_curve or (reads_sizes and site.operator in FROM_SIZES) or not computed.isdisjoint(site.node.inputs):
                computed.update(site.node.outputs)
                kept.add(site)
            elif reads_sizes:
                sizes.update(site.node.outputs)
            if _takes_rows(site):
                kept.add(site)
    return kept


def _takes_rows(site: Site) -> bool:
    """Of a table of positions. It stays a lookup, so that more of them can be taken."""
    return site.op_type in ("Gather", "Slice") and "float" in (site.dtype() or "") and len(site.shape() or ()) > 1
