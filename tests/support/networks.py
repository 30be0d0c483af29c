"""Graphs with the size conditions that real networks have."""

import numpy as np
from onnx import numpy_helper

from tests.support.graphs import model


def pyramid(levels=3, join="Concat <axis=1>", signature="float[batch,1,height,width] image"):
    """Stride-2 convolutions down, and upsampling back to each level. Nodes are named after their outputs."""
    lines = ["down0 = Relu(image)"]
    lines += [f"down{level + 1} = Conv <strides=[2,2], pads=[1,1,1,1]> (down{level}, w)" for level in range(levels)]
    top = f"down{levels}"
    for level in reversed(range(levels)):
        lines += [f"up{level} = Resize({top}, , scales)", f"join{level} = {join} (up{level}, down{level})"]
        top = f"join{level}"
    proto = model(f"{signature} => float[?,?,?,?] {top}", " ".join(lines), constants="float[4] scales = {1, 1, 2, 2}")
    proto.graph.initializer.append(numpy_helper.from_array(np.ones((1, 1, 3, 3), np.float32), "w"))
    for node in proto.graph.node:
        node.name = node.output[0]
    return proto
