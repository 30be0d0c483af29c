"""Running the traced program node by node, to find the operator that the exporter translated wrongly."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from onnx import GraphProto
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind

from onnxfit.pytorch.functional import as_array, as_tensor, buffers_kept, running
from onnxfit.pytorch.lines import first_of_user, recorded_lines
from shapeinf.input_names import fed_inputs
from shapeinf.values import NumpyArray


def traced_steps(
    traced: ExportedProgram, graph: GraphProto, feeds: Mapping[str, NumpyArray]
) -> dict[str, tuple[NumpyArray, str]]:
    """Each tensor with its operator and line, by the name that the exporter gives it."""
    signature, arrays = traced.graph_signature, (feeds[declared.name] for declared in fed_inputs(graph))
    results = [spec.arg.name for spec in signature.output_specs if spec.kind is OutputKind.USER_OUTPUT]
    renamed = dict(zip(results, (output.name for output in graph.output), strict=False))
    with running(), buffers_kept(module := traced.module(check_guards=False)):
        arguments = [
            spec.arg.value if isinstance(spec.arg, ConstantArgument) else as_tensor(next(arrays))
            for spec in signature.input_specs
            if spec.kind is InputKind.USER_INPUT
        ]
        interpreter = torch.fx.Interpreter(module, garbage_collect_values=False)
        interpreter.run(*arguments, enable_io_processing=False)
        return {
            renamed.get(node.name, node.name): (as_array(value), _place(node))
            for node, value in interpreter.env.items()
            if node.op == "call_function" and isinstance(value, torch.Tensor) and value.dtype != torch.bfloat16
        }


def _place(node: Any) -> str:
    source = node.args[0] if node.target.__name__ == "getitem" else node
    line = first_of_user(recorded_lines(node.stack_trace))
    return f"{source.target}, at {line}" if line else str(source.target)
