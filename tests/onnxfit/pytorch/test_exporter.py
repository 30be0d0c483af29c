"""Where PyTorch's exporter needs help, and its own arguments."""

import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnxscript import opset18
from torch.export import exported_program

import onnxfit
from onnxfit.errors import SetupError
from tests.support.graphs import operators, run
from tests.support.modules import Function

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def exported(function, shape, dims=None, **options):
    module = Function(function).eval()
    return onnxfit.export(module, torch.rand(shape), dynamic_shapes=(dims,), input_names=["x"], **options)


def max_pools(x):
    return (
        *F.adaptive_max_pool1d(x[0, 0], 3, return_indices=True),
        *F.adaptive_max_pool2d(x[0], (4, 1), return_indices=True),
        *F.adaptive_max_pool2d(x[0, 0, None], (9, 2), return_indices=True),
        *F.adaptive_max_pool3d(x, (2, 3, 5), return_indices=True),
    )


@pytest.mark.parametrize("opset", [11, 19])
def test_adaptive_max_pools_give_pytorchs_maxima_and_indices(opset):
    model = exported(max_pools, (1, 2, 4, 8, 6), {2: "depth", 3: "height", 4: "width"}, opset=opset).model
    assert onnxfit.check(model).verdict == "ok"
    generator = np.random.default_rng(0)
    for sides in generator.integers(1, 14, (12, 3)):
        x = generator.integers(-3, 3, (1, 2, *sides)).astype(np.float32)  # with many ties
        for found, wanted in zip(run(model, x=x), max_pools(torch.from_numpy(x)), strict=True):
            np.testing.assert_array_equal(found, wanted.numpy(), strict=True)


def test_an_even_adaptive_max_pool_is_one_node():
    conversion = exported(lambda x: (F.adaptive_max_pool2d(x, 2), F.adaptive_max_pool2d(x, 1)), (1, 2, 4, 6))
    assert sorted(operators(conversion.model)) == ["MaxPool", "ReduceMax"]
    assert conversion.verify().verdict == "match"


def test_a_crash_of_the_optimiser_is_told_and_survived(monkeypatch):
    def crash(program):
        program.model.graph.outputs.clear()
        raise RuntimeError("no luck")

    monkeypatch.setattr(torch.onnx.ONNXProgram, "optimize", crash)
    with pytest.warns(onnxfit.InexactWarning, match=r"optimiser: it crashed \(no luck\)"):
        conversion = exported(lambda x: torch.mul(*torch.cat([x, x + 1]).chunk(2)), (2, 3), {0: "batch"})
    assert conversion.verify().verdict == "match"
    assert exported(torch.relu, (2, 3), optimize=False).changes == []


def test_the_exporters_arguments_are_passed_on(tmp_path):
    table = {torch.ops.aten.relu.default: lambda x: opset18.Abs(x)}
    network = torch.nn.Sequential(torch.nn.Linear(30, 30), torch.nn.ReLU()).eval()
    options = {"custom_translation_table": table, "keep_initializers_as_inputs": True, "external_data": True}
    options["verify"] = False  # Abs is no Relu
    onnxfit.export(network, torch.rand(2, 30), tmp_path / "m.onnx", dynamic_axes={"input": {0: "n"}}, **options)
    model = onnx.load(tmp_path / "m.onnx")
    assert (operators(model)[-1], len(model.graph.input), len(list(tmp_path.iterdir()))) == ("Abs", 3, 2)
    assert model.graph.input[0].type.tensor_type.shape.dim[0].dim_param
    for wrong, cause in (({"opset_version": 18}, "give it as `opset`"), ({"optimise": True}, "'optimise'")):
        with pytest.raises(TypeError, match=cause):
            exported(torch.relu, (2,), **wrong)


class Eigenvalues(torch.nn.Module):
    def forward(self, x):
        return torch.linalg.eigvalsh(x)


@pytest.mark.parametrize("shape", [(2, 2), (2, 3)], ids=["translating", "tracing"])
def test_a_failure_names_the_operator_and_the_line(shape):
    with pytest.raises(onnxfit.ConversionError, match=r"; in aten.*eig.*; at .*py:\d+ \(`return torch.linalg"):
        onnxfit.export(Eigenvalues(), torch.rand(shape))


def test_a_torch_that_does_not_suit_is_named(monkeypatch):
    monkeypatch.delattr(exported_program, "_get_shape_env")
    with pytest.raises(SetupError, match=r"has no torch\.export\.exported_program\._get_shape_env"):
        onnxfit.translation_table()
    monkeypatch.setattr(torch, "__version__", "2.9.1+cpu")
    with pytest.raises(SetupError, match=r"torch 2\.9\.1\+cpu is too old; onnxfit needs 2\.12"):
        onnxfit.translation_table()
