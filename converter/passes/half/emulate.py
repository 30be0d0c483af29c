"""Make a CPU round as a GPU does. onnxruntime's computes runs of float16 nodes in float32, and hides their faults."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from converter.graph.editor import Editor
from shapeinf.loading.forms import Form
from shapeinf.positions import MOVERS

_EXACT = {"Cast", "CastLike", "Max", "MaxPool", "Min", "Neg", "Relu", *MOVERS}


def emulate_half(editor: Editor) -> None:
    """Each float16 node computes in float32, and its result is rounded. The values keep their names and types.

    Run the result with the optimiser off. Sums inside a node stay in float32, so this is a GPU's best case.
    """
    for site in editor.sites():
        signature = None if site.bodies or site.operator in _EXACT else Form.of(site).signature
        if signature is None:
            continue
        widened = set()
        for place in range(len(site.node.inputs)):
            tensor, parameter = site.input(place), signature.input(place)
            if tensor and tensor.dtype == TensorProto.FLOAT16 and "float32" in parameter.types:
                editor.set_input(site, place, editor.input(site, place).to(np.float32), None)
                widened.add(parameter.variable)
        for place, name in enumerate(site.node.outputs):
            if name and signature.output(place).variable in widened:
                editor.follow(site, place, lambda exact: exact.builder.op("Cast", exact, to=TensorProto.FLOAT16), None)
