"""A node's meaning is judged by running the node and the PyTorch call that it is said to be."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx import helper

from converter.pipelines.modes import mode_rows
from converter.sampling.meanings import meaning_of
from converter.sampling.nodes import StandardNode
from shapeinf import infer
from tests.support.graphs import model, run

IMAGE = np.random.default_rng(0).uniform(-1, 1, (1, 1, 6, 12)).astype(np.float32)
PLACEMENTS = ["half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners"]
ROUNDINGS = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]


def agrees(attributes, size, factors=None):
    """Whether a Resize is said to match PyTorch, and whether it does."""
    proto = model("float[1,1,6,12] x", "y = Resize(x, , , s)", constants=f"int64[4] s = {{1, 1, {size[0]}, {size[1]}}}")
    proto.graph.node[0].attribute.extend(itertools.starmap(helper.make_attribute, attributes.items()))
    meaning = meaning_of("Resize", attributes, 4, factors)
    wanted = F.interpolate(torch.from_numpy(IMAGE), size, **meaning.arguments).numpy()
    return not meaning.mismatches, np.allclose(run(proto, x=IMAGE)[0], wanted, atol=1e-4)


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_nearest_settings(placement, rounding):
    attributes = {"coordinate_transformation_mode": placement, "nearest_mode": rounding}
    said, found = agrees(attributes, (16, 6))
    assert said == found
    if placement != "align_corners":
        for factor in (2, 3):
            said, found = agrees(attributes, (6 * factor, 12 * factor), [1, 1, factor, factor])
            assert said == found


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("antialias", [0, 1])
def test_smooth_settings(placement, antialias):
    cubic = [{"mode": "cubic", "cubic_coeff_a": a, "exclude_outside": e} for a in (-0.5, -0.75) for e in (0, 1)]
    for settings in [{"mode": "linear"}, {"mode": "linear", "exclude_outside": antialias}, *cubic]:
        said, found = agrees({"coordinate_transformation_mode": placement, "antialias": antialias, **settings}, (9, 5))
        assert said == found, settings


def test_each_lowered_mode_reads_back_as_itself():
    for row in mode_rows():
        if row.mode not in ("area", "lanczos"):
            rank = {"linear": 3, "trilinear": 5}.get(row.mode, 4)
            meaning = meaning_of(row.operator, row.attributes, rank)
            assert (meaning.function, meaning.arguments[row.argument]) == (row.function, row.mode)
            assert not meaning.mismatches


def test_before_opset_11_only_nearest_matches():
    def meaning(mode):
        body, scales = f'y = Resize<mode="{mode}">(x, s)', "float[4] s = {1, 1, 1.5, 1.5}"
        proto = model("float[1,1,6,12] x", body, 10, constants=scales)
        return StandardNode.of(infer(proto).sites()[0]).meaning

    assert str(meaning("nearest")) == "interpolate(mode='nearest')"
    assert "asymmetric" in meaning("linear").mismatches[0]


def test_what_pytorch_has_no_call_for():
    assert meaning_of("GridSample", {"mode": "cubic"}, 5).mismatches
    assert meaning_of("GridSample", {}, 3).mismatches
    assert meaning_of("Pad", {"mode": "symmetric"}, 4) is None
    assert meaning_of("Relu", {}, 4) is None


def test_graphsurgeon_is_not_imported():
    code = "import sys, converter.sampling.meanings; sys.exit('onnx_graphsurgeon' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
