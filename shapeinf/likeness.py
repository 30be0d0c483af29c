"""Telling which nodes are alike. A large graph repeats a few blocks, so a pass need decide only once for each."""

from __future__ import annotations

from collections.abc import Hashable

from onnx import AttributeProto

from shapeinf.sites import Site, sizes_of
from shapeinf.size_operands import SIZE_OPERANDS
from shapeinf.values import FLOAT_BITS, Tensor, Value, formula_of

_MOST_SETTINGS = 64
"""Larger operands are told apart without reading them."""


class Likeness:
    """Nodes are alike if they differ only in their names, their neighbours, and floats that decide no shape."""

    def __init__(self) -> None:
        self._kinds: dict[Hashable, int] = {}
        self._known: dict[bool, dict[Value | None, int]] = {False: {}, True: {}}

    def key(self, site: Site) -> Hashable:
        node = site.node
        if node.has_subgraphs:
            return site
        takes_sizes = node.op_type in SIZE_OPERANDS
        known, key = self._known[takes_sizes], [site.body, node.operator, len(node.inputs)]
        for value in map(site.body.scope.find, (*node.inputs, *node.outputs)):
            if value not in known:
                traits = _traits(value, takes_sizes) if isinstance(value, Tensor) else value
                known[value] = self._kinds.setdefault(traits, len(self._kinds))
            key.append(known[value])
        return *key, *map(AttributeProto.SerializeToString, site.attribute_protos.values())


def _traits(tensor: Tensor, may_be_sizes: bool) -> Hashable:
    form = tensor.dtype, tensor.from_data, sizes_of(tensor)
    if not tensor.has_formula or (tensor.dtype in FLOAT_BITS and not may_be_sizes):
        return form
    if tensor.known_shape is None or not tensor.shape.holds_at_most(_MOST_SETTINGS) or tensor.values is None:
        return tensor
    return *form, *map(formula_of, tensor.values.ravel().tolist())
