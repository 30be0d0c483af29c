"""The element types that TensorRT has, and the operators that take each."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from converter.sampling.nodes import StandardNode
from converter.target import Edit, Form, Violation
from converter.targets.rows import always, rewrite
from converter.targets.tensorrt.fixes.constants import is_stored
from converter.targets.tensorrt.fixes.dequantise import dequantised
from converter.targets.tensorrt.fixes.retype import retyped
from converter.targets.tensorrt.fixes.widen_bytes import can_widen, widen_bytes
from converter.targets.tensorrt.operators import QUANTISERS, operator_names
from converter.targets.tensorrt.rows import Refusal
from shapeinf.sites import Site
from shapeinf.values import dtype_name

_TYPES = {"bool", "int8", "int32", "int64", "float16", "bfloat16", "float32", "float64"}
_HOLDERS = QUANTISERS | operator_names("Constant Identity Shape Size")
_MOVERS = _HOLDERS | operator_names("Concat Flatten Reshape Squeeze Transpose Unsqueeze")
_ONLY_IN = {
    "uint8": _HOLDERS | operator_names("Cast CastLike Equal"),
    **dict.fromkeys(("float8e4m3fn", "float8e8m0", "float4e2m1", "int4"), _MOVERS),
}
"""The types that few operators take."""
_NOT_IN = {
    "bool": operator_names("DepthToSpace ReduceMax ReduceMin SpaceToDepth"),
    "int8": operator_names("Mod"),
    "int32": operator_names("Einsum Gemm MatMul PRelu ReduceL2 Relu"),
    "int64": operator_names("Einsum Gemm MatMul PRelu ReduceL2"),
    "float16": operator_names("Celu Range"),
    "bfloat16": operator_names(
        "Celu ConvTranspose GlobalLpPool GRU HardSwish LpNormalization LpPool MeanVarianceNormalization Mish Range"
    ),
}
_SAMPLERS = ("GridSample", "Pad", "Resize")
"""Their types are forms."""


def _unknown_type(site: Site) -> str | None:
    return next((dtype for dtype in _types(site) if dtype not in _TYPES and dtype not in _ONLY_IN), None)


def _takes_type(op_type: str, dtype: str) -> bool:
    return op_type in _ONLY_IN[dtype] if dtype in _ONLY_IN else op_type not in _NOT_IN.get(dtype, ())


def _types(site: Site) -> Iterator[str]:
    """Those of its inputs and outputs. A reduction's axes are only a setting."""
    proto = site.node.proto
    count = 1 if site.op_type.startswith("Reduce") else len(proto.input)
    for tensor in (*map(site.input, range(count)), *map(site.output, range(len(proto.output)))):
        if tensor and (name := dtype_name(tensor.dtype)):
            yield name


def _refused_type(site: Site) -> str | None:
    if site.op_type in _SAMPLERS or site.bodies:
        return None
    refused = (dtype for dtype in _types(site) if not _takes_type(site.op_type, dtype))
    # The parser widens stored bytes by itself.
    is_table = site.op_type == "Gather" and is_stored(site, 0)
    return next((dtype for dtype in refused if not (is_table and dtype == "uint8")), None)


def _hides_bytes(site: Site) -> bool:
    output, is_returned = site.output(), site.output_name() in site.body.output_names and site.body.owner is None
    return output is not None and dtype_name(output.dtype) == "uint8" and not is_returned and not is_stored(site, 0)


def _passes_container(site: Site) -> bool:
    return site.body.value(site.input_name()) is not None and site.input() is None


def _dequantises_plain_integers(site: Site) -> bool:
    if site.op_type != "DequantizeLinear":
        return False
    producer = site.producer()
    is_quantised = producer is not None and producer.op_type == "QuantizeLinear"
    return site.dtype() == "int32" or (site.dtype() == "uint8" and not is_quantised)


def _needs_widening(site: Site) -> bool:
    return site.schema is not None and (bool(_refused_type(site)) or (site.op_type in _CASTS and _hides_bytes(site)))


_CASTS = ("Cast", "CastLike", "Identity")
_WIDEN = Edit(partial(widen_bytes, is_refused=_needs_widening))


def _in_wider_type(violation: Violation) -> Edit | None:
    return rewrite(always(retyped))(violation) or (_WIDEN if can_widen(violation.site) else None)


def _widen_readers(violation: Violation) -> Edit | None:
    return _WIDEN if all(can_widen(user) or StandardNode.of(user) for user in violation.site.users()) else None


ROWS = [
    Refusal(
        "plain-integers",
        ("DequantizeLinear",),
        "DequantizeLinear on int32, or on uint8 weights and inputs",
        _dequantises_plain_integers,
        "quantise to int8, and leave biases in float",
        fix=rewrite(always(dequantised)),
    ),
    Refusal(
        "zero-point",
        QUANTISERS,
        "{operator} with a zero point other than 0",
        lambda site: any(site.numbers(2) or ()) and not _dequantises_plain_integers(site),
        "quantise symmetrically to int8; in onnxruntime's quantiser, set ActivationSymmetric and WeightSymmetric",
    ),
    Refusal(
        "type",
        None,
        lambda site: f"{_unknown_type(site)} tensors",
        _unknown_type,
        "use float32, float16, int32, int64 or bool",
    ),
    Refusal(
        "operator-type",
        None,
        lambda site: f"{site.op_type} on {_refused_type(site)}",
        _refused_type,
        "cast to float32 before this node",
        fix=_in_wider_type,
    ),
    Refusal(
        "int8-clip",
        ("Clip",),
        "Clip on int8 without constant bounds",
        lambda site: site.dtype() == "int8" and not (site.numbers(1) or site.numbers(2)),
        "cast to int32 before this node",
        fix=rewrite(always(retyped)),
    ),
    Refusal(
        "inner-bytes",
        _CASTS,
        "uint8 anywhere but in the model's inputs and outputs",
        _hides_bytes,
        "keep the values in float32 until the model returns them",
        fix=_widen_readers,
        form=Form.INNER_BYTES,
    ),
    Refusal("container", ("Identity",), "sequences and optionals", _passes_container, "pass tensors, one by one"),
]
