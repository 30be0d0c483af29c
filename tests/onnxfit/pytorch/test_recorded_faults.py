"""Faults of PyTorch's own exporter, beyond the sampling calls, that its records show."""

import itertools

import numpy as np
import onnxruntime
import pytest
import torch
import torch.nn.functional as F
from onnx import helper

import onnxfit
from converter.errors import ConversionError
from converter.sampling.readers.fx_records import RECORD_KEY
from tests.support import graphs
from tests.support.lint import findings
from tests.support.modules import Function


def faults(model, folder):
    return [finding["message"] for finding in findings(model, folder) if finding["rule"] == "differs-from-pytorch"]


def run(model, x):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {model.graph.input[0].name: x.numpy()})


def recorded_pool(kernel, stride, pad, ceil_mode, counts_pad, divisor, after="y = Identity(p)"):
    attributes = f"kernel_shape=[{kernel},2], strides=[{stride},1], pads=[{pad},0,{pad},0]"
    attributes += f", ceil_mode={ceil_mode:d}, count_include_pad={counts_pad:d}"
    model = graphs.model("float[1,1,H,3] x => float[1,1,?,2] y", f"p = AveragePool <{attributes}> (x)\n{after}")
    arguments = f"%x, [{kernel}, 2], [{stride}, 1], [{pad}, 0], {ceil_mode}, {counts_pad}, {divisor}"
    record = f"%p : [n] = call_function[target=torch.ops.aten.avg_pool2d.default](args = ({arguments}), kwargs = {{}})"
    helper.set_metadata_props(next(node for node in model.graph.node if node.output == ["p"]), {RECORD_KEY: record})
    return model


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_a_repaired_pool_is_pytorchs_at_every_size(ceil_mode):
    for kernel, stride, pad, divisor in itertools.product((1, 2, 5), (1, 2, 3), (0, 1, 2), (-3, 4)):
        if 2 * pad > kernel:
            continue
        arguments = ceil_mode, stride == 2, divisor
        model = onnxfit.convert(recorded_pool(kernel, stride, pad, *arguments)).model
        for height in range(max(kernel - 2 * pad, 1), 9):
            x = torch.arange(height * 3.0).reshape(1, 1, height, 3).sin()
            wanted = F.avg_pool2d(x, (kernel, 2), (stride, 1), (pad, 0), *arguments)
            np.testing.assert_allclose(run(model, x)[0], wanted.numpy(), atol=1e-6, strict=True)


def test_a_pool_that_is_right_is_left_alone(tmp_path):
    by_hand = "f = Constant <value = float {2}> ()\ny = Mul(p, f)"
    assert not faults(recorded_pool(2, 2, 0, False, True, 4), tmp_path)
    assert not faults(recorded_pool(2, 2, 0, False, True, None), tmp_path)
    assert not faults(recorded_pool(2, 2, 0, False, True, 2, by_hand), tmp_path)


def test_a_computed_divisor_is_found_and_stops_convert(tmp_path):
    model = recorded_pool(2, 2, 0, False, True, "%size")
    assert len(faults(model, tmp_path)) == 1
    with pytest.raises(ConversionError, match="divisor_override"):
        onnxfit.convert(model)


def test_in_a_real_export(tmp_path):
    def forward(x):
        pools = F.avg_pool2d(x, 3, 2, 1, True, False, 5), F.avg_pool3d(x, 2, divisor_override=1)
        wrong = torch.log(x * x + 1e-10), 1 / (x + 1e-9), x.permute(0, 3, 1, 2).as_strided((2, 2), (1, 6))
        right = torch.log(x + 1e-3), x.transpose(1, 2).contiguous().as_strided((2, 2), (1, 6)), F.avg_pool2d(x, 2)
        return *pools, *wrong, *right

    x = torch.rand(2, 3, 6, 7)
    model = torch.onnx.export(Function(forward).eval(), (x,), verbose=False).model_proto
    counts = [sum(word in fault for fault in faults(model, tmp_path)) for word in ("divisor", "1e-8", "as_strided")]
    assert counts == [2, 2, 1]
    repaired = onnxfit.convert(model).model
    assert not any("divisor" in fault for fault in faults(repaired, tmp_path))
    for got, wanted in zip(run(repaired, x)[:2], forward(x), strict=False):
        np.testing.assert_allclose(got, wanted, atol=1e-5)
