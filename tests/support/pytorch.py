"""Compares the model for one call with PyTorch itself."""

import numpy as np
import onnx
import torch
import torch.nn.functional as F

import onnxfit
import shapeinf
from tests.support.graphs import session

TOLERANCE = {"float32": 1e-4, "float64": 1e-9, "float16": 4e-3, "uint8": 0}
torch.set_num_threads(1)


def noise(shape, dtype="float32", seed=0, spread=1.0):
    rng = np.random.default_rng(seed)
    return (
        rng.integers(0, 256, shape, np.uint8) if dtype == "uint8" else rng.uniform(-spread, spread, shape).astype(dtype)
    )


def pytorch(op, feeds, **kwargs):
    return getattr(F, op)(*(torch.from_numpy(array) for array in feeds.values()), **kwargs).numpy()


def assert_same(got, wanted, tolerance=None):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_allclose(
        got, wanted, rtol=0, atol=TOLERANCE[wanted.dtype.name] if tolerance is None else tolerance
    )


def matches_pytorch(op, feeds, *, dynamic=False, opset=None, target="onnxruntime", wanted=None, **kwargs):
    """Make the model, and assert PyTorch's values, a clean checker, and that shapeinf gets the shape. Returns it."""
    shapes = {name: array.shape for name, array in feeds.items()}
    declared = {
        name: ["N", *(f"{name}{axis}" for axis in range(1, len(shape)))] if dynamic else shape
        for name, shape in shapes.items()
    }
    model = onnxfit.make(op, declared, dtype=feeds["input"].dtype, opset=opset, target=target, **kwargs)
    onnx.checker.check_model(model, full_check=True)
    wanted = pytorch(op, feeds, **kwargs) if wanted is None else wanted
    assert_same(session(model, optimise=True).run(None, feeds)[0], wanted)
    assert shapeinf.infer(model, shapes=shapes).shapes["output"].static == wanted.shape
    return model
