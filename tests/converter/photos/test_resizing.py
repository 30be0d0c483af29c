"""Each mode against its own library, on one graph for photos and results of any size."""

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper
from PIL import Image

from converter.graph.names import Names
from converter.photos.modes import PhotoMode
from converter.photos.resizing import resized
from converter.photos.sizes import Side
from converter.sampling.lowering.builder import SamplingBuilder
from converter.target import Target


def by_library(mode, photo, height, width):
    if mode.library == "pillow":
        return np.asarray(Image.fromarray(photo).resize((width, height), Image.Resampling[mode.filter.upper()]))
    if mode.library == "opencv":
        return cv2.resize(photo, (width, height), interpolation=getattr(cv2, f"INTER_{mode.filter.upper()}"))
    x, antialias = torch.from_numpy(photo).permute(2, 0, 1)[None], "nearest" not in mode.filter
    return (
        torch.nn.functional.interpolate(x, (height, width), mode=mode.filter, antialias=antialias)[0]
        .permute(1, 2, 0)
        .numpy()
    )


def resizer(mode):
    builder = SamplingBuilder(13, Target(), Names(["photo", "size", "y"]).new)
    photo, size = builder.named("photo", TensorProto.UINT8), builder.named("size", TensorProto.INT64)
    lengths = [(photo.length(axis + 1), size.take(axis)) for axis in (0, 1)]
    sides = [Side(n, m, builder.positions(m, np.int64)) for n, m in lengths]
    declare = helper.make_tensor_value_info
    inputs = [declare("photo", TensorProto.UINT8, [1, "H", "W", 3]), declare("size", TensorProto.INT64, [2])]
    nodes = builder.finish(resized(photo, 3, mode, *sides), "y")
    graph = helper.make_graph(nodes, "resize", inputs, [declare("y", TensorProto.UINT8, None)])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    return onnxruntime.InferenceSession(model.SerializeToString())


def size_pairs(rng):
    yield from [(1, 1, 5, 7), (9, 6, 1, 1), (1, 700, 12, 12), (700, 1, 12, 12), (900, 3, 450, 2), (3, 900, 9, 31)]
    yield from [
        (40, 60, 20, 30),
        (39, 60, 13, 15),
        (20, 20, 20, 31),
        (30, 20, 30, 20),
        (11, 17, 22, 34),
        (1300, 12, 1290, 6),
    ]
    yield from (rng.integers(1, 130, 4).tolist() for _ in range(60))


@pytest.mark.parametrize("mode", PhotoMode)
def test_every_byte_is_the_librarys(mode):
    rng, session = np.random.default_rng(0), resizer(mode)
    for rows, columns, height, width in size_pairs(rng):
        photo = rng.choice(np.array([0, 255, *rng.integers(256, size=6)], np.uint8), (rows, columns, 3))
        (got,) = session.run(None, {"photo": photo[None], "size": np.array([height, width])})
        assert np.array_equal(got[0], by_library(mode, photo, height, width)), (rows, columns, height, width)
