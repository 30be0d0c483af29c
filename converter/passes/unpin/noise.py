"""Random nodes: each sample and each position of a freed axis gets a draw of its own."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from onnx import TensorProto, helper

from converter.graph.editor import CountedChange, Editor
from converter.passes.unpin.readings import CONSTANT, Answers
from shapeinf.dims.expr import symbols_of
from shapeinf.inference import Inference
from shapeinf.sites import Site, SiteError

_BY_SHAPE = ("RandomNormal", "RandomUniform", "RandomNormalLike", "RandomUniformLike")
_SHAPED = CountedChange("random node", "given a shape operand", "its shape has to follow the inputs")


def draws_noise(site: Site) -> bool:
    if site.operator == "Dropout":
        return bool(site.input_name(2)) and site.numbers(2) != [False]
    return site.operator in (*_BY_SHAPE, "Bernoulli", "Multinomial")


def expose_noise_shapes(editor: Editor) -> None:
    """A stored shape becomes that of an Expand, which the other passes can rewrite."""
    for site in editor.sites(*_BY_SHAPE):
        like, output = site.input(), site.output()
        if (like and like.from_data) or not output or output.known_shape is None or not output.shape.static:
            continue
        builder = editor.builder(site.body)
        zeros = builder.op("Expand", builder.array(0, np.float32), builder.array(output.shape.static, np.int64))
        kept = {name: value for name, value in site.attributes.items() if name not in ("shape", "dtype")}
        op_type, dtype = f"{site.op_type.removesuffix('Like')}Like", output.dtype or TensorProto.FLOAT
        noise = builder.op(op_type, zeros, **kept)
        editor.replace(site, [noise.to(helper.tensor_dtype_to_np_dtype(dtype))], _SHAPED)


def require_following_noise(result: Inference, exported: Mapping[str, int], answers: Answers) -> None:
    """Refuses noise that still has the length at which a dim was exported, and has not got that dim."""
    for site in filter(draws_noise, result.sites()):
        sizes = site.output_shape() or ()
        followed = {symbol.name for size in sizes for symbol in symbols_of(size)}
        for name, length in exported.items():
            if length in sizes and name not in followed and CONSTANT not in answers.read.get(site.node.name, ()):
                reason = f"its noise has a stored length of {length}, which may stand for {name}"
                raise SiteError(site, f"{reason}; if it should stay fixed, give --keep {site.node.name}")
