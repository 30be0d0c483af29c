"""An output whose batch or sides are declared dynamic, and come from a constant."""

from __future__ import annotations

import re
from collections.abc import Iterator

from onnxfit.analysis.frozen.constant import FrozenConstant, in_order, input_dims
from onnxfit.analysis.frozen.evidence import Evidence, OutputAxis
from shapeinf.dims.handle import DimensionHandle
from shapeinf.input_names import is_placeholder
from shapeinf.sites import Site
from shapeinf.size_operands import SHAPE_OPERAND

_BROADCASTING = ("Add", "Sub", "Mul", "Div", "Where")
# Exporters make these up for any length that they did not work out, constant or not.
_MADE_UP = re.compile(r".*_dim_\d+|unk__\d+|.*DynamicDimension.*|[su]\d+")


def constant_outputs(evidence: Evidence) -> Iterator[FrozenConstant]:
    axes = [named for named in evidence.output_axes if _should_vary(named)]
    first_sites = _first_sites(evidence) if axes else {}
    for named in axes:
        *_, root = named.shape[named.axis], *named.shape[named.axis].history()
        site, place = first_sites.get(root, (None, 0))
        if site is None or root.constant is None or not _is_traced(site, root, named):
            continue
        resampled = (site.shape() or ())[place : place + 1] if site.operator == "Resize" else ()
        # A name that no input has promises nothing, unless a dynamic axis was there to be followed.
        for dim in [named.dim] if named.dim else in_order(input_dims(*resampled)):
            operand = SHAPE_OPERAND.get(site.operator)
            yield FrozenConstant(
                site=site,
                operand=operand,
                index=None if operand is None or site.attribute("axes") else place,
                value=root.constant,
                origin=root.origin,
                dim=dim,
                stands_for=dim.expr if named.dim and named.shape[named.axis] is root else None,
                effect=f"this node fixes axis {named.axis} of the output '{named.output}' at "
                f"{named.shape[named.axis]}, although it is declared as {named.label}",
            )


def _should_vary(named: OutputAxis) -> bool:
    if named.shape[named.axis].constant is None or named.axis == 1:
        return False
    if named.dim is None:
        return not (is_placeholder(named.label) or _MADE_UP.fullmatch(named.label))
    # A dim that the output has on another axis is only declared in the wrong place.
    return named.dim not in input_dims(*(length.size for length in named.shape))


def _first_sites(evidence: Evidence) -> dict[DimensionHandle, tuple[Site, int]]:
    """For each length, the first node whose output has it, and the axis."""
    first: dict[DimensionHandle, tuple[Site, int]] = {}
    for site in evidence.analysis.inference.sites():
        output = site.output()
        for axis, length in enumerate(output.known_shape or () if output and site.op_type != "Constant" else ()):
            first.setdefault(length, (site, axis))
    return first


def _is_traced(site: Site, root: DimensionHandle, named: OutputAxis) -> bool:
    """Whether the constant is of a kind that tracing leaves. A weight's axis, or a count of features, is not."""
    if root.origin is None:
        return False
    if root.origin.axis is None:
        is_side = len(named.shape) > 3 or site.operator == "Resize"
        return site.operator in SHAPE_OPERAND and (named.axis == 0 or is_side)
    stored = site.body.tensor(root.origin.tensor)
    if stored is None or stored.from_data:
        return False
    return site.operator == "GridSample" or (site.operator in _BROADCASTING and named.axis == root.origin.axis == 0)
