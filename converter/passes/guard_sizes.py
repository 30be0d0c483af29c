"""Making a model fail at sizes where its values would be wrong."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from operator import mul

import numpy as np

from converter.graph.builder import Array
from converter.graph.editor import Editor
from shapeinf.dims.expr import Symbol
from shapeinf.dims.forms import Truth

_MULTIPLIED_TYPES = (np.float16, np.float32, np.float64, np.int32, np.int64)
_GUARD = "the model is only right where "


def guard_sizes(editor: Editor, guards: Mapping[str, Truth], integers: Mapping[Symbol, str]) -> None:
    """ONNX has no assertion. So a guard reshapes one or two ones to a scalar, by which an input is multiplied.

    `guards` has each condition under its text, which names the node. `integers` are the symbols that stand for the
    value of an input.
    """
    graph = editor.inference.graph
    read = [name for name in editor.inference.inputs.values if graph.tensor(name) and graph.users(name)]
    if not read:
        return
    x = min((editor.value(graph, name) for name in read if name not in integers.values()), key=_effort, default=None)
    x = x or editor.value(graph, read[0])
    dtype = x.dtype if x.dtype in _MULTIPLIED_TYPES else np.dtype(np.float32)
    builder, formulas = editor.builder(graph), editor.formulas(graph.sites[0])
    for symbol, name in integers.items():
        formulas.define(symbol, editor.value(graph, name).to(np.int64).reshape(1))
    ones = []
    for text, truth in guards.items():
        count = formulas.of(truth).choose(builder.array([1], np.int64), [2])
        filled = builder.op("Expand", builder.array([1], np.float32), count)
        ones.append(builder.op("Reshape", filled, builder.array([], np.int64)))
        builder.name_last(editor.names(graph).new(_GUARD + text))
    editor.redirect(graph, x.name, (x.to(dtype) * reduce(mul, ones).to(dtype)).to(x.dtype), None)


def _effort(x: Array) -> tuple[bool, bool]:
    return x.dtype not in _MULTIPLIED_TYPES, x.dtype.kind != "f"
