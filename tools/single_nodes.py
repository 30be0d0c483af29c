"""A model for one row of a provider's table of kernels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from onnx import ModelProto, helper, numpy_helper

from converter.target import Target, Violation
from converter.targets.kernels import Kernels
from shapeinf import infer


@dataclass(frozen=True)
class SamplingNode:
    """What decides where a node runs."""

    operator: str
    opset: int
    dtype: str
    rank: int
    mode: str | None = None
    antialias: bool = False


def missing_kernel(form: SamplingNode, kernels: Kernels) -> Violation | None:
    target = Target(limitations=tuple(kernels.limitations()))
    return next((found for site in infer(one_node(form)).sites() for found in target.review(site)), None)


def one_node(form: SamplingNode) -> ModelProto:
    shape = [2, 3, 4, 5, *[2] * form.rank][: form.rank]
    inputs = {"x": shape, **({"g": [*shape[:1], *shape[2:], form.rank - 2]} if form.operator == "GridSample" else {})}
    constants = {
        "Resize": {"roi": np.zeros(0, "f"), "scales": np.array([1] * (form.rank - 1) + [2], "f")},
        "Upsample": {"scales": np.array([1, 1, 2, 2], "f")},
        "Pad": {"pads": np.ones(2 * form.rank, np.int64)},
    }.get(form.operator, {})
    attributes = {"mode": form.mode, "antialias": 1 if form.antialias else None}
    dtype = helper.np_dtype_to_tensor_dtype(np.dtype(form.dtype))
    graph = helper.make_graph(
        [helper.make_node(form.operator, [*inputs, *constants], ["y"], **attributes)],
        "one",
        [helper.make_tensor_value_info(name, dtype, dims) for name, dims in inputs.items()],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", form.opset)])
