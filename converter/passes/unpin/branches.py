"""Following free axes through both branches of an If."""

from __future__ import annotations

from collections.abc import Callable

from converter.passes.unpin.factors import fixed, is_free
from converter.passes.unpin.flows import Flows
from converter.passes.unpin.readings import Doubt
from shapeinf.axes import output_shape
from shapeinf.sites import Site, SiteError


def follow_branches(flows: Flows, site: Site, visit: Callable[[Site], None]) -> None:
    if site.operator != "If":
        raise Doubt(site, "its subgraph uses a dynamic axis, and unpin rewrites only the branches of an If")
    results = []
    for branch in site.bodies.values():
        with flows.inside(branch):
            for inner in branch.sites:
                visit(inner)
            results.append([flows.of(name).axes for name in branch.output_names])
    for position, (first, second) in enumerate(zip(*results, strict=True)):
        if not (name := site.output_name(position)) or not any(map(is_free, (*first, *second))):
            continue
        pairs = list(zip(first, second, strict=False))
        if len(first) != len(second) or any(a != b and (is_free(a) or is_free(b)) for a, b in pairs):
            raise SiteError(site, f"its branches would give '{name}' different dynamic axes")
        lengths = output_shape(site, position)
        flows.record(name, [axis if is_free(axis) else fixed(old) for axis, old in zip(first, lengths, strict=True)])
