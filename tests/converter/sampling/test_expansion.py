"""A standard node keeps its ONNX meaning in whatever form it is written. onnxruntime is the judge."""

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import onnxfit
import shapeinf
from converter.targets import target_named
from shapeinf import infer
from tests.support.graphs import model, operators, run
from tests.support.pytorch import assert_same, noise

DESTINATIONS = st.sampled_from([{"opset": 11}, {"opset": 13}, {"opset": 17}, {"opset": 18}, {"target": "tensorrt"}])
COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
lengths = st.integers(1, 9)


def declared(feeds, dynamic):
    def dims(name, shape):
        return ",".join(f"{name}{axis}" if dynamic and name == "x" else str(dim) for axis, dim in enumerate(shape))

    kinds = {"float32": "float", "float64": "double"}
    return ", ".join(
        f"{kinds.get(a.dtype.name, a.dtype.name)}[{dims(name, a.shape)}] {name}" for name, a in feeds.items()
    )


def listed(values):
    return "{" + ", ".join(map(str, values)) + "}"


def assert_keeps_meaning(source, feeds, tolerance=1e-4, **destination):
    wanted = run(source, **feeds)[0]
    source.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info(
            "y", onnx.helper.np_dtype_to_tensor_dtype(wanted.dtype), [None] * wanted.ndim
        )
    )
    converted = onnxfit.convert(source, **destination).model
    onnx.checker.check_model(converted, full_check=True)
    assert_same(run(converted, **feeds)[0], wanted, tolerance)
    target = target_named(destination.get("target", "onnxruntime"))
    left = {violation.reason for site in infer(converted).sites() for violation in target.review(site)}
    has_fed_scales = "amounts" in feeds and feeds["amounts"].dtype == np.float32  # no shape input is a float
    left = {reason for reason in left if not (destination.get("inexact") and "float64" in reason)}
    assert all(has_fed_scales and "output size" in reason for reason in left)
    assert onnxfit.convert(converted, **destination).model == converted
    if set(feeds) <= {"x", "grid"}:
        shapes = {name: array.shape for name, array in feeds.items()}
        assert shapeinf.infer(converted, shapes=shapes).shapes["y"].static == wanted.shape
    return converted


@st.composite
def resizes(draw):
    shape, mode = (2, 3, draw(lengths), draw(lengths)), draw(st.sampled_from(["nearest", "linear", "cubic"]))
    has_axes, by_sizes, is_fed = draw(st.booleans()), draw(st.booleans()), draw(st.booleans())
    coordinates = draw(st.sampled_from([*COORDINATES, "tf_crop_and_resize"] if by_sizes else COORDINATES))
    attributes = [f'mode="{mode}"', f'coordinate_transformation_mode="{coordinates}"', *["axes=[2,3]"] * has_axes]
    if mode == "nearest":
        rounding = draw(st.sampled_from(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]))
        attributes.append(f'nearest_mode="{rounding}"')
    else:
        antialias = draw(st.booleans()) and coordinates != "tf_crop_and_resize"
        excludes = draw(st.booleans()) and (antialias or mode == "cubic")
        attributes += [f"antialias={antialias:d}", f"exclude_outside={excludes:d}", "cubic_coeff_a=-0.6"]
    if by_sizes:
        amounts = np.array([*shape[: 2 * (not has_axes)], draw(lengths), draw(lengths)], np.int64)
        if has_axes and coordinates != "tf_crop_and_resize" and draw(st.booleans()):
            attributes.append(f'keep_aspect_ratio_policy="{draw(st.sampled_from(["not_larger", "not_smaller"]))}"')
    else:
        scales = st.sampled_from([0.4, 0.5, 0.7, 1, 1.1, 1.5, 2, 2.3])
        amounts = np.array([*[1, 1] * (not has_axes), draw(scales), draw(scales)], np.float32)
    feeds, constants, roi = {"x": noise(shape)}, [], ""
    if coordinates == "tf_crop_and_resize":
        ends = [*[0, 0] * (not has_axes), 0.13, -0.21, *[1, 1] * (not has_axes), 0.83, 1.17]
        constants, roi = [f"float[{len(ends)}] roi = {listed(ends)}"], "roi"
        attributes.append("extrapolation_value=7.0")
    if is_fed:
        feeds["amounts"] = amounts
    else:
        constants.append(f"{'int64' if by_sizes else 'float'}[{len(amounts)}] amounts = {listed(amounts)}")
    body = f"y = Resize<{', '.join(attributes)}>(x, {roi}, {', ' * by_sizes}amounts)"
    return model(declared(feeds, draw(st.booleans())), body, constants=", ".join(constants)), feeds


@settings(max_examples=150)
@given(resizes(), DESTINATIONS)
def test_any_resize(case, destination):
    try:
        assume(run(case[0], **case[1])[0].size)
    except Exception:  # onnxruntime's errors share no class
        assume(False)
    needs_float64 = all(word in str(case[0].graph.node[0]) for word in ("half_pixel_symmetric", '"nearest"'))
    assert_keeps_meaning(*case, **destination, inexact=needs_float64)


@given(
    st.sampled_from([(4, "linear"), (4, "nearest"), (4, "cubic"), (5, "linear"), (5, "nearest")]),
    st.sampled_from(["zeros", "border", "reflection"]),
    st.booleans(),
    st.booleans(),
    DESTINATIONS,
)
def test_any_grid_sample_with_ties(kind, padding, corners, dynamic, destination):
    rank, mode = kind
    grid = np.round(noise((2, *[5] * (rank - 2), rank - 2), spread=3) * 8) / 8
    feeds = {"x": noise((2, 2, *(4, 8, 2)[: rank - 2])), "grid": grid}
    body = f'y = GridSample<mode="{mode}", padding_mode="{padding}", align_corners={corners:d}>(x, grid)'
    assert_keeps_meaning(model(declared(feeds, dynamic), body, 20), feeds, **destination)


@given(
    st.sampled_from(["constant", "edge", "wrap"]),
    st.lists(st.integers(-1, 7), min_size=4, max_size=4),
    st.booleans(),
    DESTINATIONS,
)
def test_any_pad(mode, pads, dynamic, destination):
    feeds = {"x": noise((2, 5, 3))}
    constants = f"int64[4] pads = {listed(pads)}, float fill = {{2}}, int64[2] axes = {{-1, 1}}"
    source = model(declared(feeds, dynamic), f'y = Pad<mode="{mode}">(x, pads, fill, axes)', constants=constants)
    assert_keeps_meaning(source, feeds, **destination)


@given(st.lists(st.integers(1, 4), min_size=2, max_size=3), st.booleans(), st.booleans(), DESTINATIONS)
def test_any_affine_grid(size, corners, is_fed, destination):
    feeds = {"x": noise((2, len(size), len(size) + 1))} | ({"size": np.array([2, 1, *size])} if is_fed else {})
    constants = "" if is_fed else f"int64[{len(size) + 2}] size = {listed([2, 1, *size])}"
    source = model(
        declared(feeds, False), f"y = AffineGrid<align_corners={corners:d}>(x, size)", 20, constants=constants
    )
    assert_keeps_meaning(source, feeds, **destination)


@pytest.mark.parametrize("antialias", [0, 1])
def test_bytes_are_resized_within_one_level_and_the_report_says_so(antialias):
    feeds = {"x": noise((1, 9, 9, 3), "uint8")}
    body = f'y = Resize<mode="linear", antialias={antialias}>(x, , , sizes)'
    source = model(declared(feeds, False), body, constants="int64[4] sizes = {1, 4, 5, 3}")
    assert_keeps_meaning(source, feeds, tolerance=1, target="tensorrt")
    assert "one off" in onnxfit.convert(source, target="tensorrt").changes[0].notes[0]


def test_antialiased_int8_is_refused():
    source = model(
        "int8[1,1,9,9] x", 'y = Resize<mode="linear", antialias=1>(x, , , s)', constants="int64[4] s = {1, 1, 4, 4}"
    )
    with pytest.raises(onnxfit.ConversionError, match="negative int8"):
        onnxfit.convert(source, opset=17)


def test_antialiased_int32_is_rounded_after_each_axis():
    x = np.random.default_rng(0).integers(-99, 99, (1, 2, 17, 19), np.int32)
    source = model(
        "int32[1,2,H,W] x", 'y = Resize<mode="cubic", antialias=1>(x, , , s)', constants="int64[4] s = {1, 2, 7, 8}"
    )
    np.testing.assert_array_equal(run(onnxfit.convert(source, opset=17).model, x=x)[0], run(source, x=x)[0])


def test_antialiased_bytes_are_clamped_after_each_axis():
    feeds = {"x": noise((1, 1, 9, 9), "uint8")}
    body = 'y = Resize<mode="cubic", antialias=1>(x, , , sizes)'
    source = model(declared(feeds, False), body, constants="int64[4] sizes = {1, 1, 18, 18}")
    assert_keeps_meaning(source, feeds, tolerance=1, opset=17)


def test_a_node_that_only_lists_its_axes_stays_one_resize():
    feeds = {"x": noise((1, 2, 4, 4))}
    source = model(declared(feeds, True), "y = Resize<axes=[2,3]>(x, , scales)", constants="float[2] scales = {2, 2}")
    assert operators(assert_keeps_meaning(source, feeds, opset=13)) == ["Resize"]


def test_a_node_of_unknown_rank_is_named_with_the_reason():
    body = 'hidden = custom.Op(x)  [up] y = Resize<mode="linear", antialias=1>(hidden, , scales)'
    source = model("float[1,1,4,4] x", body, constants="float[4] scales = {1, 1, 0.5, 0.5}", custom=1)
    with pytest.raises(
        onnxfit.ConversionError, match=r"up \(Resize\).*antialias needs opset 18.*'hidden' is not known"
    ):
        onnxfit.convert(source, opset=17)


def test_a_doubtful_node_after_a_plugin_stays_with_a_warning():
    body = 'hidden = custom.Op(x)  [up] y = Resize<mode="linear">(hidden, , scales)'
    source = model("float[1,1,H,W] x", body, constants="float[4] scales = {1, 1, 1.5, 1.5}", custom=1)
    [warning] = onnxfit.convert(source, target="tensorrt").to_dict()["unresolved"]
    assert warning["nodes"] == ["up"] and "not verified" in warning["reason"]
