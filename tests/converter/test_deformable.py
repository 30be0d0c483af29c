"""DeformConv in other operators. onnxruntime's own kernel is the reference."""

import numpy as np
import pytest

import onnxfit
from tests.support.graphs import model, operators, run


@pytest.mark.parametrize(("opset", "dtype"), [(11, "float"), (13, "double"), (16, "float"), (18, "double")])
@pytest.mark.parametrize("seed", range(4))
def test_an_opset_without_deform_conv_samples_each_tap(opset, dtype, seed):
    random = np.random.default_rng(seed)
    kernel, strides, dilations = random.integers(1, 4, (3, 2))
    pads, (groups, offset_groups) = random.integers(0, 3, 4), random.integers(1, 4, 2)
    taps = kernel.prod() * offset_groups
    signature = f"""T[N,6,H,W] x, T[6,{6 // groups},{kernel[0]},{kernel[1]}] w, T[N,{2 * taps},P,Q] offsets, T[6] bias,
        T[N,{taps},P,Q] mask => T[N,6,P,Q] y""".replace("T", dtype)
    settings = f"strides={strides.tolist()}, dilations={dilations.tolist()}, pads={pads.tolist()}"
    optional = ["", ", bias", ", , mask", ", bias, mask"][seed]
    body = f"y = DeformConv <{settings}, group={groups}, offset_group={offset_groups}> (x, w, offsets{optional})"
    source = model(signature, body, 19)
    result = onnxfit.convert(source, opset=opset).model
    assert ("GridSample" in operators(result)) == (opset == 16)
    for batch, size in ((2, (7, 9)), (1, (12, 8))):
        lengths = (size + pads[:2] + pads[2:] - dilations * (kernel - 1) - 1) // strides + 1
        shapes = {"x": (batch, 6, *size), "w": (6, 6 // groups, *kernel), "bias": (6,)}
        shapes |= {"offsets": (batch, 2 * taps, *lengths), "mask": (batch, taps, *lengths)}
        feeds = {name: random.normal(0, 2, shape).astype(dtype.replace("float", "f")) for name, shape in shapes.items()}
        np.testing.assert_allclose(run(result, **feeds), run(source, **feeds), atol=5e-4)
