"""The operators that each TensorRT release has."""

from __future__ import annotations

from converter.graph.opsets.writer import Rewrite
from converter.target import UNRELEASED, Edit, Effect, Limitation, Release, Violation
from converter.targets.rows import always, rewrite
from converter.targets.tensorrt.fixes.definitions import DEFINED, by_definition
from converter.targets.tensorrt.fixes.fold import transposed_convolution
from converter.targets.tensorrt.fixes.integer_product import widened_product
from converter.targets.tensorrt.fixes.loop_lists import as_scan_output
from converter.targets.tensorrt.releases import Releases, releases_before
from shapeinf.sites import Site


def operator_names(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FIRST_IN: dict[Release, frozenset[str]] = {
    (8, 6): operator_names("GroupNormalization IsInf LayerNormalization"),
    (9, 2): operator_names("Hardmax"),
    (10, 0): operator_names("CastLike Gelu Mish"),
    (10, 1): operator_names("DeformConv"),
    (10, 4): operator_names("BlackmanWindow HammingWindow HannWindow"),
    (10, 5): operator_names("STFT"),
    (10, 14): operator_names("Attention"),
    (10, 15): operator_names("RMSNormalization RotaryEmbedding TensorScatter"),
    (11, 0): operator_names("Swish"),
    (11, 2): operator_names("DFT"),
    UNRELEASED: operator_names(
        """
        Bernoulli BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CausalConvWithState CenterCropPad Col2Im
        Compress ConcatFromSequence ConvInteger CumProd DequantizePacked Det DynamicQuantizeLinear Expm1 GeGLU
        GroupedMatMul ImageDecoder LinearAttention Log1p LogCumSumExp MatMulInteger MaxRoiPool MaxUnpool MelWeightMatrix
        Multinomial NegativeLogLikelihoodLoss Optional OptionalGetElement OptionalHasElement Pack QLinearConv
        QLinearMatMul RegexFullMatch SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert
        SequenceLength SequenceMap SoftmaxCrossEntropyLoss SplitToSequence StringConcat StringNormalizer StringSplit
        SwiGLU TfIdfVectorizer Unique Unpack
        """
    ),
}
_FIRST_RELEASE = {operator: release for release, operators in _FIRST_IN.items() for operator in operators}
_NOT_IN_RTX = operator_names("DeformConv DFT NonMaxSuppression NonZero RoiAlign")
# An operator of any other domain may be a plugin that the user has.
_UNSUPPORTED_DOMAINS = ("ai.onnx.ml", "ai.onnx.preview", "ai.onnx.preview.training", "com.microsoft.nchwc")
# The parser goes by an operator's name alone, so it takes these from com.microsoft too.
_MICROSOFT_NAMESAKES = operator_names("DequantizeLinear Gelu GridSample Pad QuantizeLinear Range Trilu")

QUANTISERS = operator_names("QuantizeLinear DequantizeLinear")
_REWRITES: dict[str, Rewrite] = {
    "Col2Im": transposed_convolution,
    "MatMulInteger": widened_product,
    **dict.fromkeys(DEFINED, by_definition),
}


def limitation(releases: Releases) -> Limitation:
    def lack(site: Site) -> str:
        return _lack(site.domain, site.op_type, releases)

    advice = "write the call in other operators, or supply a plugin"
    return Limitation("operator", Effect.REFUSED, lack, advice, None, lack, _in_other_operators)


def _lack(domain: str, op_type: str, releases: Releases) -> str:
    """A sentence that says so, if one of the releases has no such operator."""
    if domain in _UNSUPPORTED_DOMAINS or (domain == "com.microsoft" and op_type not in _MICROSOFT_NAMESAKES):
        return f"TensorRT has no {domain}::{op_type}, unless a plugin supplies it"
    if domain:
        return ""
    if releases.rtx and op_type in _NOT_IN_RTX:
        return f"TensorRT-RTX has no {op_type}"
    first = _FIRST_RELEASE.get(op_type, releases.oldest)
    return f"{releases_before(first)} has no {op_type}" if releases.oldest < first else ""


def _in_other_operators(violation: Violation) -> Edit | None:
    if violation.site.operator in ("SequenceEmpty", "SequenceInsert", "ConcatFromSequence"):
        return as_scan_output(violation)
    write = _REWRITES.get(violation.site.operator) if violation.site.schema else None
    return rewrite(always(write))(violation) if write else None
