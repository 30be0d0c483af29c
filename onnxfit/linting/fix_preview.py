"""What a fix changes, as a diff of two listings with a line for each node and declared shape."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, numpy_helper

from onnxfit.analysis.wording import bracketed, declared_text
from shapeinf.conditions.size_sets import consecutive
from shapeinf.graph.nodes import Node, attribute_value, subgraphs
from shapeinf.values import dtype_name

_MAX_VALUES = 8


def model_diff(before: ModelProto, after: ModelProto, name: str) -> list[str]:
    """The changed lines, each run of them with a line of context on either side."""
    lines = list(_compared(deque(_model(before)), deque(_model(after))))
    changed = [index for index, line in enumerate(lines) if not line.startswith(" ")]
    shown = {index + step for index in changed for step in (-1, 0, 1) if 0 <= index + step < len(lines)}
    hunks = (["@@", *lines[first : last + 1]] for first, last in consecutive(sorted(shown)))
    return [f"--- {name}", f"+++ {name} (fixed)", *chain.from_iterable(hunks)]


def _compared(old: deque[str], new: deque[str]) -> Iterator[str]:
    """A fix keeps the order of what it leaves, so one pass does. difflib would take quadratic time."""
    to_come = Counter(new)
    while old or new:
        if old and not to_come[old[0]]:
            yield f"-{old.popleft()}"
            continue
        line = new.popleft()
        to_come[line] -= 1
        yield f" {old.popleft()}" if old and old[0] == line else f"+{line}"


def _model(model: ModelProto) -> Iterator[str]:
    yield from (f"opset {opset.domain or 'ai.onnx'} {opset.version}" for opset in model.opset_import)
    yield from _graph(model.graph, "")
    for function in model.functions:
        yield f"function {function.domain}::{function.name}"
        yield from _nodes(function.node, "  ")


def _graph(graph: GraphProto, indent: str) -> Iterator[str]:
    yield from (f"{indent}input {_declaration(declared)}" for declared in graph.input)
    yield from (f"{indent}initializer {tensor.name}: {_tensor(tensor)}" for tensor in graph.initializer)
    yield from _nodes(graph.node, indent)
    yield from (f"{indent}value_info {_declaration(declared)}" for declared in graph.value_info)
    yield from (f"{indent}output {_declaration(declared)}" for declared in graph.output)


def _nodes(nodes: Iterable[NodeProto], indent: str) -> Iterator[str]:
    for node in nodes:
        graphs = dict(subgraphs(node))
        arguments = [
            *node.input,
            *(
                f"{attribute.name}={_attribute(attribute)}"
                for attribute in node.attribute
                if attribute.name not in graphs
            ),
        ]
        yield f"{indent}{', '.join(node.output)} = {Node(node, 0).operator}({', '.join(arguments)})"
        for name, graph in graphs.items():
            yield f"{indent}  {name}"
            yield from _graph(graph, f"{indent}    ")


def _declaration(declared: ValueInfoProto) -> str:
    return f"{declared.name}: {dtype_name(declared.type.tensor_type.elem_type) or '?'}{declared_text(declared)}"


def _attribute(attribute: AttributeProto) -> str:
    if attribute.ref_attr_name:
        return f"@{attribute.ref_attr_name}"
    if attribute.type == AttributeProto.TENSOR:
        return _tensor(attribute.t)
    value = attribute_value(attribute)
    parts = value if isinstance(value, list) else [value]
    return (
        repr(value)
        if len(parts) <= _MAX_VALUES and all(isinstance(part, int | float | str) for part in parts)
        else "..."
    )


def _tensor(tensor: TensorProto) -> str:
    kind = f"{dtype_name(tensor.data_type)}{bracketed(tensor.dims)}"
    if tensor.data_location == TensorProto.EXTERNAL or np.prod(tensor.dims) > _MAX_VALUES:
        return kind
    return f"{kind} {bracketed(numpy_helper.to_array(tensor).flat)}"
