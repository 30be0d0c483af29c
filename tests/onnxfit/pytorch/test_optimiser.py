"""What the exporter's optimiser would change, through `export` and through the table."""

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from onnxscript import opset18
from torch.onnx import ONNXProgram

import onnxfit

X = torch.linspace(-4, 3.5, 16).reshape(4, 4)
IMAGE, GRID = torch.arange(12.0).reshape(1, 1, 3, 4) ** 2, torch.linspace(-1.7, 1.4, 8).reshape(1, 2, 2, 2)
CALLS = {
    "a small term": lambda x: (x.relu() + 1e-9) * 1e9,
    "a small subtrahend": lambda x: (x.relu() - 1e-12) * 1e12,
    "a factor near 1": lambda x: (x * (1 + 2**-18) - x) * 2**18,
    "a divisor near 1": lambda x: (x / (1 - 2**-18) - x) * 2**18,
    "a float64 factor": lambda x: (x.double() * (2 + 2**-40) - 2 * x.double()) * 2.0**40,
    "clamps that do not overlap": lambda x: x.clamp(0, 1).clamp(2, 3),
    "relu of a negative clamp": lambda x: x.clamp(-2, -1).relu(),
    "two pairs of bounds": lambda x: x.clamp(-3, 3).clamp(-2, 1) + x.clamp(-1, 2).clamp(0, 3),
    "a product of blocks": lambda x: ((x + 1).reshape(4, 2, 2) @ x.reshape(4, 2, 2)).reshape(4, 4),
    "adding to every row": lambda x: x.index_put((torch.arange(4),), x * x, accumulate=True),
    "sampling a constant": lambda x: x[:2, :2] + F.grid_sample(IMAGE, GRID, "bicubic", "border", False),
    "resizing a constant": lambda x: x[:2, :2] + F.interpolate(IMAGE, scale_factor=0.7, mode="bicubic"),
}


class Calls(torch.nn.Module):
    def __init__(self, *calls):
        super().__init__()
        self.calls = calls
        self.eval()

    def forward(self, x):
        return [call(x) for call in self.calls]


def by_torch(module, table, **options):
    return torch.onnx.export(module, (X,), custom_translation_table=table, verbose=False, **options)


def outputs(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": X.numpy()})


def differing(model, names):
    pairs = zip(names, outputs(model), strict=True)
    return [name for name, output in pairs if not np.allclose(output, CALLS[name](X), atol=1e-3)]


def test_export_keeps_every_value():
    assert differing(onnxfit.export(Calls(*CALLS.values()), X).model, CALLS) == []


def test_the_table_keeps_every_value():
    assert differing(by_torch(Calls(*CALLS.values()), onnxfit.translation_table()).model_proto, CALLS) == []


def test_a_merged_table_serves_a_model_that_does_not_sample_and_is_optimised_later():
    table = {torch.ops.aten.neg.default: lambda x: opset18.Neg(x)} | onnxfit.translation_table().copy() | {}
    program = by_torch(Calls(CALLS["a small term"]), table, optimize=False)
    program.optimize()
    assert differing(program.model_proto, ["a small term"]) == []


def test_the_tables_entries_serve_in_a_plain_dict():
    program = by_torch(Calls(CALLS["sampling a constant"]), {**onnxfit.translation_table()})
    assert differing(program.model_proto, ["sampling a constant"]) == []


def test_exact_no_ops_are_still_removed():
    model = onnxfit.export(Calls(lambda x: (x.sin() * 1.0 + 0.0) / 1.0), X).model
    assert [node.op_type for node in model.graph.node] == ["Sin"]


def test_other_exports_are_left_alone_even_after_a_failure():
    before = dict(vars(ONNXProgram))
    with pytest.raises(torch.onnx.OnnxExporterError):
        by_torch(Calls(lambda x: x @ x[:3]), onnxfit.translation_table())
    program = by_torch(Calls(CALLS["a small term"]), None)
    assert differing(program.model_proto, ["a small term"]) == ["a small term"]
    assert dict(vars(ONNXProgram)) == before
