import numpy as np
import pytest

import onnxfit
from tests.support.graphs import model


def is_warned(length, scale, coordinates="asymmetric", rounding="floor"):
    node = f'y = Resize<coordinate_transformation_mode="{coordinates}", nearest_mode="{rounding}">(x, , c)'
    proto = model(f"float[1,1,1,{length}] x", node, 18, constants=f"float[4] c = {{1, 1, 1, {scale}}}")
    return "webgpu-misread" in str(onnxfit.lint(proto, device="webgpu").to_dict())


@pytest.mark.parametrize(
    ("length", "scale", "is_wanted"),
    [(20, 1.7, True), ("W", 1.7, True), (9, 1.7, False), (20, 2, False), ("W", 3, False), (20, 0.5, False)],
)
def test_pytorchs_nearest_is_warned_of_only_where_an_output_lies_on_a_boundary(length, scale, is_wanted):
    assert is_warned(length, scale) == is_wanted


@pytest.mark.parametrize("scale", [0.3, 0.7, 1.25, 1.5, 1.7, 2.3, 2.5, 3.1])
@pytest.mark.parametrize("length", [5, 13, 40])
def test_a_pixel_that_an_error_of_two_ulp_moves_is_warned_of(length, scale):
    places = (np.arange(int(length * np.float32(scale)), dtype=np.float32) + 0.5) / np.float32(scale)
    picks = [np.floor(places + error * np.spacing(places)) for error in (-2, 2)]
    assert is_warned(length, scale, "half_pixel", "round_prefer_ceil") == bool((picks[0] != picks[1]).any())
