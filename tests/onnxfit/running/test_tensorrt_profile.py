import numpy as np

from onnxfit.analysis.request import SizeRequest
from onnxfit.files import ModelFile
from onnxfit.running.checked_run import plan_run
from onnxfit.running.tensorrt_profile import derive_profile
from tests.support.graphs import model, run
from tests.support.networks import pyramid


def profile_of(proto, **dims):
    return derive_profile(plan_run(ModelFile(proto), SizeRequest(dims=dims), {}, 0))


def test_without_a_range_it_is_the_size_of_the_run():
    profile = profile_of(pyramid(), height=32, width=16)
    assert profile.least == profile.usual == profile.greatest
    assert profile.usual["image"] == (1, 1, 32, 16) and profile.usual["down2"] == (1, 1, 8, 4)
    assert not {"w", "scales"} & profile.usual.keys()


def test_a_range_widens_its_dim_alone_and_every_bound_runs():
    proto = pyramid()
    profile = profile_of(proto, height=range(64, 513, 32), width=16)
    assert (profile.least["image"], profile.greatest["image"]) == ((1, 1, 64, 16), (1, 1, 512, 16))
    for each in (profile.least, profile.usual, profile.greatest):
        assert run(proto, image=np.ones(each["image"], "f"))[0].shape == each["join0"]


def test_a_dim_that_is_tied_to_a_range_follows_it():
    profile = profile_of(model("float[A,3] p, float[B,3] q", "y = Concat <axis=1> (p, q)"), A=range(2, 10))
    assert (profile.least["q"], profile.greatest["q"]) == ((2, 3), (9, 3))


def test_what_the_options_cannot_spell_is_left_out():
    proto = model("float[N] x, float s", '"onnx::Mul_1" = Mul(x, s) z = NonZero("onnx::Mul_1")')
    assert profile_of(proto, N=4).provider_options()["trt_profile_min_shapes"] == "x:4"
    assert profile_of(model('float[N] "input:0"', 'y = Relu("input:0")')) is None


def test_a_static_model_needs_none():
    assert profile_of(model("float[2,3] x", "y = Relu(x)")) is None


def test_a_shape_input_gets_its_values_though_every_dim_is_fixed():
    request = SizeRequest(values={"s": [3, -1]})
    profile = derive_profile(
        plan_run(ModelFile(model("float[2,3] x, int64[2] s", "y = Reshape(x, s)")), request, {}, 0)
    )
    assert set(profile.provider_options().values()) == {"s:3x-1"}


def test_an_inner_shape_tensor_gets_bounds_in_order():
    proto = model(
        "float[N] x", "n = Shape(x) gap = Sub(ten, n) y = ConstantOfShape(gap)", constants="int64[1] ten = {10}"
    )
    profile = profile_of(proto, N=range(2, 7))
    assert (profile.least["gap"], profile.greatest["gap"], profile.greatest["n"]) == ((4,), (8,), (6,))
