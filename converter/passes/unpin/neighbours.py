"""The nodes around a node, which hint at what its constants mean. Those that only change a precision do not count."""

from __future__ import annotations

from collections.abc import Iterator

from shapeinf.sites import Site

MAX_HOPS = 4
_PRECISION_CHANGES = ("Cast", "DequantizeLinear", "QuantizeLinear")


def readers(site: Site, hops: int = MAX_HOPS) -> Iterator[Site]:
    for user in site.users():
        yield from readers(user, hops - 1) if hops and user.op_type in _PRECISION_CHANGES else (user,)


def leads_to(site: Site, operator: str, hops: int = MAX_HOPS) -> bool:
    return bool(hops) and any(user.op_type == operator or leads_to(user, operator, hops - 1) for user in readers(site))


def writers(site: Site, name: str) -> list[Site]:
    """The last few nodes that lead to a value, along the inputs that are data. The nearest comes first."""
    found: list[Site] = []
    for _ in range(MAX_HOPS * MAX_HOPS):
        if len(found) == MAX_HOPS or (producer := site.body.producer(name)) is None:
            break
        found += [producer] * (producer.op_type not in _PRECISION_CHANGES)
        tensors = ((read, site.body.tensor(read)) for read in producer.node.inputs)
        name = next((read for read, tensor in tensors if tensor and tensor.from_data), "")
    return found


def frame_length(site: Site, axis: int) -> int | None:
    """That of the parts into which a Reshape cuts an axis of the node's output, if one does so next."""
    before = site.output_shape() or ()
    for after in (user.output_shape() or () for user in readers(site) if user.op_type == "Reshape"):
        match before[axis : axis + 1], after[axis : axis + 1]:
            case [int(length)], [int(part)] if 1 < part < length and length % part == 0:
                # The frames keep the axis's place, or have joined the axis before it.
                return length // part if after[:axis] == before[:axis] else part
    return None
