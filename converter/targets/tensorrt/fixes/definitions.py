"""Write out an operator as it is written for an opset that lacks it."""

from __future__ import annotations

from dataclasses import replace

from converter.graph.opsets.inlining import inlined
from converter.graph.opsets.operations import Operation, OpsetError
from converter.graph.opsets.writer import REWRITES, Rewritten, Writer
from shapeinf.sites import Site

DEFINED = frozenset(
    """
    Attention BlackmanWindow CastLike CausalConvWithState CenterCropPad DeformConv GeGLU Gelu GroupNormalization
    HammingWindow HannWindow LayerNormalization Mish NegativeLogLikelihoodLoss RMSNormalization RotaryEmbedding
    SoftmaxCrossEntropyLoss STFT SwiGLU Swish
    """.split()  # noqa: SIM905
)
"""The operators whose definitions hold only what TensorRT has."""


def by_definition(w: Writer, op: Operation) -> Rewritten:
    return REWRITES.get(("expansion", op.op_type), inlined)(w, op)


def without_unread_outputs(site: Site, w: Writer, op: Operation) -> Rewritten:
    if any(site.body.users(name) or name in site.body.output_names for name in site.node.outputs[1:]):
        raise OpsetError("its other outputs are used")
    return replace(op, outputs=op.outputs[:1])
