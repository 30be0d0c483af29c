"""How many rows the tables have that an input's ids are looked up in."""

from __future__ import annotations

from collections.abc import Iterator

from shapeinf.sites import Body, Site

_KEEPS_IDS = {
    *("Cast", "Concat", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Split", "Squeeze", "Tile"),
    *("Transpose", "Unsqueeze", "Where"),
}
# By operator and the position of the ids: the position of the table.
_LOOKUPS = {
    ("Gather", 1): 0,
    ("GatherElements", 1): 0,
    ("GatherBlockQuantized", 1): 0,
    ("EmbedLayerNormalization", 0): 2,
    ("EmbedLayerNormalization", 1): 3,
}


def table_rows(graph: Body, name: str) -> int | None:
    """Of the shortest such table; None if there is none."""
    return min(_rows(graph, name), default=None)


def _rows(graph: Body, name: str) -> Iterator[int]:
    waiting, seen = [(graph, name)], set()
    while waiting:
        body, name = place = waiting.pop()
        if place in seen:
            continue
        seen.add(place)
        for site in body.users(name):
            positions = [position for position, read in enumerate(site.node.inputs) if read == name]
            for inner in site.bodies.values():
                passed = [inner.input_names[position] for position in positions] if site.is_function_call else [name]
                waiting += ((inner, inner_name) for inner_name in passed)
            for position in positions:
                if rows := _looked_up(site, position):
                    yield rows
                elif site.op_type in _KEEPS_IDS and (not position or site.op_type in ("Concat", "Where")):
                    waiting += ((body, output) for output in site.node.outputs)


def _looked_up(site: Site, position: int) -> int | None:
    if site.op_type == "OneHot" and not position:
        return int(depth[0]) if (depth := site.numbers(1)) else None
    if (site.op_type, position) not in _LOOKUPS or not (shape := site.shape(_LOOKUPS[site.op_type, position])):
        return None
    rows = shape[site.attribute("axis", site.attribute("gather_axis", 0)) % len(shape)]
    return rows if isinstance(rows, int) else None
