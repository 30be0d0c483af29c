"""A whole model for one call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from onnx import ModelProto, helper

from converter.errors import InvalidCallError
from converter.graph.editor import Editor
from converter.graph.names import Names
from converter.graph.opset_range import checked_opset
from converter.passes.legalise import legalise
from converter.sampling.arguments import make_call
from converter.sampling.calls import Call
from converter.sampling.lowering import Lowered, lower, native_opset
from converter.sampling.operands import Computed, Operand
from converter.target import Job, Target
from shapeinf.dims.expr import Size, Symbol
from shapeinf.dims.printing import show
from shapeinf.input_names import is_placeholder

_DTYPE_ALIASES = {"float": "float32", "fp32": "float32", "fp16": "float16", "fp64": "float64"}


@dataclass(frozen=True)
class SingleCall:
    model: ModelProto
    call: Call
    lowered: Lowered


def build_model(
    function: str,
    inputs: Mapping[str, Sequence[int | str | None]],
    arguments: Mapping[str, Any],
    dtype: Any = "float32",
    opset: int | None = None,
    target: Target = Target(),  # noqa: B008  (frozen)
    native: bool = False,
) -> SingleCall:
    element_type, symbols = _numpy_type(dtype), dict[str, Size]()
    operands = {
        name: Operand(
            name, element_type, tuple(_size(dim, f"{name}_{axis}", symbols) for axis, dim in enumerate(shape))
        )
        for name, shape in inputs.items()
    }
    dims = {
        show(size): Computed(operand, axis, size, is_length=True)
        for operand in operands.values()
        for axis, size in enumerate(operand.shape)
        if not isinstance(size, int)
    }
    call = make_call(function, operands, arguments, dims)
    if opset is None:
        opset = min([max(target.default_opset, native_opset(call, target, native)), *target.last_opsets.values()])
    opset = checked_opset(opset)
    new_name = Names(["output", *operands]).under(function)
    lowered = lower(call, "output", opset, target, native, new_name)

    def declared(name: str, shape: Sequence[Size | None]) -> Any:
        sizes = [size if size is None or isinstance(size, int) else show(size) for size in shape]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(element_type), sizes)

    # A graph that is not exact may not have PyTorch's lengths either.
    is_in_doubt = lowered.notes and getattr(call, "scale_factor", None)
    output_shape = [None if is_in_doubt and axis > 1 else size for axis, size in enumerate(call.output_shape)]
    fed = [declared(name, operands[name].shape) for name in ("input", "grid") if name in operands]
    graph = helper.make_graph(lowered.nodes, function, fed, [declared("output", output_shape)], doc_string=str(call))
    opsets = [helper.make_opsetid("", opset)]
    model = helper.make_model(
        graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets), producer_name="onnxfit"
    )
    if target.limitations:
        editor = Editor(model)
        legalise(Job(editor, target), native=native)
        model = editor.finish()[0]
    return SingleCall(model, call, lowered)


def _numpy_type(dtype: Any) -> np.dtype[Any]:
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).strip().lower().removeprefix("torch.")
    try:
        return np.dtype(_DTYPE_ALIASES.get(name, name))
    except (TypeError, SyntaxError):
        raise InvalidCallError(f"{dtype!r} is not a dtype; choose from float32, float16, float64, uint8") from None


def _size(dim: Any, unnamed: str, symbols: dict[str, Size]) -> Size:
    if isinstance(dim, Integral) and 0 <= int(dim) < 2**63:
        return int(dim)
    if dim not in (None, -1) and not isinstance(dim, str):
        raise InvalidCallError(f"a dim must be a whole number or a name, not {dim!r}")
    name = dim if isinstance(dim, str) and not is_placeholder(dim) else unnamed
    return symbols.setdefault(name, Symbol(name, len(symbols)).expr)
