"""`export` compares its result with the module."""

import sys

import pytest
import torch
from onnxscript import opset18

import onnxfit
from tests.support.modules import Function

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
X = torch.rand(2, 6) + 1


class Network(torch.nn.Module):
    def forward(self, x):
        y = x * 3
        y = y.abs()
        return y + 1


network = Network().eval()


def as_relu(x):
    return opset18.Relu(x)


WRONG_BELOW_ZERO = {"custom_translation_table": {torch.ops.aten.abs.default: as_relu}}


def test_a_wrong_translation_is_refused_with_its_operator_and_line(tmp_path):
    line = Network.forward.__code__.co_firstlineno + 2
    with pytest.raises(
        onnxfit.ConversionError, match=rf"aten\.abs\.default, at .*test_self_check\.py:{line} .*other values"
    ):
        onnxfit.export(network, X, tmp_path / "m.onnx", **WRONG_BELOW_ZERO)
    assert not (tmp_path / "m.onnx").exists()
    assert onnxfit.export(network, X, verify=False, **WRONG_BELOW_ZERO).verify().verdict == "mismatch"


def test_a_fault_at_another_size_is_refused():
    def by_six(x, dim, keepdim=False, dtype=None):
        return opset18.Div(opset18.ReduceSum(x, [1], keepdims=0), 6.0)

    table = {torch.ops.aten.mean.dim: by_six}
    with pytest.raises(onnxfit.ConversionError, match=r"aten\.mean.*another size"):
        onnxfit.export(
            Function(lambda x: x.mean(1)).eval(), X, dynamic_shapes=({1: "n"},), custom_translation_table=table
        )


def test_without_onnxruntime_it_warns_that_nothing_was_compared(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.warns(onnxfit.InexactWarning, match="nothing was compared with PyTorch: onnxruntime is not installed"):
        onnxfit.export(network, X)


def test_a_random_module_is_compared_where_it_can_be():
    module = Function(lambda x: (x + torch.randn_like(x), x.abs())).eval()
    torch.manual_seed(0)
    assert onnxfit.export(module, X).changes == []
    assert torch.rand(1) == torch.rand(1, generator=torch.Generator().manual_seed(0))
    with pytest.raises(onnxfit.ConversionError, match=r"aten\.abs"):
        onnxfit.export(module, X, **WRONG_BELOW_ZERO)
    with pytest.warns(onnxfit.InexactWarning, match="nothing was compared.*it is random"):
        onnxfit.export(Function(torch.randn_like).eval(), X)


def test_a_model_that_the_cpu_has_no_kernel_for_is_refused_unless_asked_for():
    module, x = torch.nn.Conv2d(1, 1, 3).double().eval(), torch.rand(1, 1, 5, 5).double()
    with pytest.raises(onnxfit.ConversionError, match="would not load"):
        onnxfit.export(module, x)
    assert onnxfit.export(module, x, verify=False).model.graph.node
