import pytest

from tests.support.differential import agrees_with_onnxruntime
from tests.support.graphs import model

END = 2**63 - 1


@pytest.mark.parametrize("step", [1, 2, -1, -3])
@pytest.mark.parametrize("end", [0, 3, -1, -4, END, -END])
@pytest.mark.parametrize("start", [0, 2, -1, -3, END, -END])
def test_slice_by_constants(start, end, step):
    constants = f"int64[1] a = {{{start}}}, int64[1] b = {{{end}}}, int64[1] axes = {{-1}}, int64[1] c = {{{step}}}"
    agrees_with_onnxruntime(model("float[2,L] x", "y = Slice(x, a, b, axes, c)", constants=constants))


@pytest.mark.parametrize("step", [1, 2, -1])
def test_slice_by_computed_ends_of_either_sign(step):
    body = "a = Shape(p) b = Shape(q) start = Sub(a, three) end = Sub(b, three) y = Slice(x, start, end, axes, step)"
    constants = f"int64[1] three = {{3}}, int64[1] axes = {{0}}, int64[1] step = {{{step}}}"
    agrees_with_onnxruntime(model("float[L] x, float[A] p, float[B] q", body, constants=constants))


def test_slice_by_attributes():
    agrees_with_onnxruntime(model("float[A,B] x", "y = Slice <starts=[1,-2], ends=[4,100]> (x)", 9))


def test_concat_skips_empty_inputs():
    agrees_with_onnxruntime(model("float[A,B] p, float[C,D] q", "y = Concat <axis=1> (p, q, p)"), range(3))


def test_concat_of_inputs_that_may_be_empty():
    body = "p = Slice(a, one, end) q = Slice(b, one, end) y = Concat <axis=1> (p, q)"
    proto = model("float[A,2] a, float[B,3] b", body, constants="int64[1] one = {1}, int64[1] end = {99}")
    agrees_with_onnxruntime(proto)


@pytest.mark.parametrize(
    "body, opset",
    [
        ("a, b, c = Split <axis=-1> (x)", 13),
        ("a, b, c = Split <axis=-1, num_outputs=3> (x)", 18),
        ("a, b, c, d = Split <axis=-1, num_outputs=4> (x)", 18),
        ("a, b = Split <axis=1, split=[1,3]> (x)", 11),
        ("parts = Constant <value_ints=[2,0,3]> () a, b, c = Split <axis=1> (x, parts)", 18),
    ],
)
def test_split(body, opset):
    agrees_with_onnxruntime(model("float[2,L] x", body, opset), range(14))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("before, after", [(0, 0), (1, 3), (2, -2), (-1, -2), (-3, 1)])
def test_pad(mode, before, after):
    constants = f"int64[4] pads = {{0, {before}, 0, {after}}}"
    agrees_with_onnxruntime(model("float[N,L] x", f'y = Pad <mode="{mode}"> (x, pads)', constants=constants), N=[0, 2])


def test_pad_on_listed_axes_and_by_attribute():
    constants = "int64[2] pads = {1, 2}, int64[1] axes = {-1}"
    agrees_with_onnxruntime(model("float[A,B] x", "y = Pad(x, pads, , axes)", constants=constants))
    agrees_with_onnxruntime(model("float[A,B] x", "y = Pad <pads=[1,0,2,3]> (x)", 10))


def test_centre_crop_or_pad():
    agrees_with_onnxruntime(
        model("float[A,B] x, float[L] p", "n = Shape(p) y = CenterCropPad <axes=[-1]> (x, n)"), range(4)
    )
