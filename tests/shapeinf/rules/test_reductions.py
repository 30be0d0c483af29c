import pytest

from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model


@pytest.mark.parametrize("operator", ["ReduceSum", "ReduceMax", "ReduceMean", "ReduceL2"])
@pytest.mark.parametrize("settings", ["<keepdims=0> (x, axes)", "(x, axes)", "(x)", "<noop_with_empty_axes=1> (x)"])
def test_reductions(operator, settings):
    proto = model("float[A,B,2] x", f"y = {operator} {settings}", constants="int64[2] axes = {1, 2}")
    agrees_with_onnxruntime(proto, range(3))


@pytest.mark.parametrize("operator", ["CumSum", "CumProd"])
@pytest.mark.parametrize("dtype", ["float", "int64"])
def test_running_totals(operator, dtype):
    proto = model(f"{dtype}[A,B] x", f"y = {operator}(x, axis)", 26, constants="int64 axis = {-1}")
    agrees_with_onnxruntime(proto, range(3))


@pytest.mark.parametrize("operator", ["ReduceMax", "ReduceMin"])
def test_reductions_of_bools(operator):
    proto = model("bool[A,B] x", f"y = {operator}(x, axes)", 20, constants="int64[1] axes = {1}")
    agrees_with_onnxruntime(proto, range(3))
