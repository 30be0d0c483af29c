"""A model's calls of its own functions, checked before any is followed."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from onnx import FunctionProto, ModelProto, NodeProto

from shapeinf.errors import MalformedModelError
from shapeinf.limits import MAX_CALLED_NODES, MAX_NESTING
from shapeinf.nodes import nested_nodes

_Key: TypeAlias = tuple[str, str, str]


def checked_functions(model: ModelProto) -> dict[_Key, FunctionProto]:
    """The functions by domain, name and overload. Refuses calls that never end, or that would take too long."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    sizes: dict[_Key, int] = {}

    def called_by(nodes: Iterable[NodeProto], callers: tuple[_Key, ...]) -> int:
        keys = ((node.domain, node.op_type, node.overload) for node in nodes)
        return sum(size(key, callers) for key in keys if key in functions)

    def size(key: _Key, callers: tuple[_Key, ...]) -> int:
        """The nodes of a function with each of its calls written out."""
        if key in callers:
            through = "" if key == callers[-1] else f", through '{callers[-1][1]}'"
            raise MalformedModelError(f"the function '{key[1]}' calls itself{through}")
        if len(callers) >= MAX_NESTING:
            raise MalformedModelError(f"functions are nested more than {MAX_NESTING} deep")
        if key not in sizes:
            body = list(nested_nodes(functions[key].node))
            sizes[key] = len(body) + called_by(body, (*callers, key))
        return sizes[key]

    if functions and called_by(nested_nodes(model.graph.node), ()) > MAX_CALLED_NODES:
        raise MalformedModelError(f"written out, the function calls come to more than {MAX_CALLED_NODES:,} nodes")
    return functions
