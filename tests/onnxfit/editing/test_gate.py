"""No command writes a model that onnxruntime would not load."""

import numpy as np
import pytest

import onnxfit
from tests.support.command import onnxfit_command, saved
from tests.support.graphs import model, run, session


def with_short_weights():
    proto = model("float[N,4] x => float[N,4] y", "y = Add(x, w)")
    proto.graph.initializer.add(name="w", data_type=1, dims=[4], raw_data=bytes(8))
    return proto


@pytest.mark.parametrize(
    ("command", "options", "keywords"),
    [("convert", (), {}), ("simplify", (), {}), ("fit", (), {}), ("pin", ("--dim", "N=2"), {"dims": {"N": 2}})],
)
def test_the_command_line_and_python_both_refuse(command, options, keywords, tmp_path):
    with pytest.raises(Exception, match="size"):
        session(with_short_weights())
    onnxfit_command(command, saved(with_short_weights(), tmp_path), *options, "-o", tmp_path / "out.onnx", status=1)
    assert not (tmp_path / "out.onnx").exists()
    with pytest.raises(onnxfit.ConversionError, match="'w'"):
        getattr(onnxfit, command)(with_short_weights(), **keywords)


def test_a_model_for_a_gpu_can_be_edited():
    source = model("bfloat16[N] x => bfloat16[N] y", "a = Identity(x)  y = Sin(a)", 22)
    assert [node.op_type for node in onnxfit.simplify(source).model.graph.node] == ["Sin"]


def test_an_edit_does_not_move_a_model_past_onnxruntime():
    with pytest.raises(onnxfit.ConversionError, match="opset 29"):
        onnxfit.convert(model("float[N] x => float[N] y", "y = Relu(x)"), opset=29)


def test_declared_shapes_that_would_break_a_default_session_are_corrected():
    body = "a = Neg(x)  b = Concat<axis=0>(a, a)  c = Neg(b)  d = Concat<axis=0>(c, c)  y = Neg(d)"
    source = model("float[n] x => float[?] y", body, constants="float[n] a, float[n] b, float[n] c, float[n] d")
    with pytest.raises(Exception, match="re-use buffer"):
        run(source, x=np.ones(3, np.float32))
    assert run(onnxfit.convert(source).model, x=np.ones(3, np.float32))[0].tolist() == [-1] * 12
