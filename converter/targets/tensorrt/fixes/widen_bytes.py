"""Carry uint8 values in float32, which holds them exactly. TensorRT has uint8 only as a model's input or output."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from onnx import TensorProto, helper

from converter.graph.builder import Array
from converter.graph.editor import CountedChange, Editor
from converter.target import Job
from shapeinf.sites import Body, Site

_WIDENED = CountedChange("uint8 node", "float32", "TensorRT has uint8 only in a model's inputs and outputs")
_CASTS = ("Cast", "CastLike")
_READERS = ("Equal", "Identity", "Shape", "Size", *_CASTS)
"""They take bytes, and follow a value that is widened before them."""
_WRAPPING = ("Add", "Mul", "Sub")
_EXACT = frozenset(
    """
    Abs ArgMax ArgMin Clip Concat DepthToSpace Div Expand Flatten Gather GatherElements GatherND Greater GreaterOrEqual
    Less LessOrEqual Max MaxPool Min Pad ReduceMax ReduceMin Reshape ReverseSequence Sign Slice SpaceToDepth Split
    Squeeze Tile TopK Transpose Trilu Unsqueeze Where
    """.split()  # noqa: SIM905
).union(_READERS, _WRAPPING)


def widen_bytes(job: Job, is_refused: Callable[[Site], bool]) -> None:
    editor = job.editor
    wide: dict[tuple[Body, str], Array] = {}
    for site in editor.sites():
        if not can_widen(site):
            continue
        is_needed = is_refused(site)
        follows = site.op_type in _READERS and any((site.body, name) in wide for name in site.node.inputs)
        if site.op_type in _READERS:  # widening a cast helps only if its readers go along
            is_needed = is_needed and all(_goes_along(user, job) for user in site.users())
        if follows or (is_needed and not job.is_skipped(site.node)):
            _widen(editor, site, wide)


def can_widen(site: Site) -> bool:
    if site.operator not in _EXACT or site.is_function_call:
        return False
    proto = site.node.proto
    tensors = [*map(site.input, range(len(proto.input))), *map(site.output, range(len(proto.output)))]
    return any(tensor and tensor.dtype == TensorProto.UINT8 for tensor in tensors)


def _goes_along(user: Site, job: Job) -> bool:
    return can_widen(user) and (user.op_type in _READERS or not job.is_skipped(user.node))


def _widen(editor: Editor, site: Site, wide: dict[tuple[Body, str], Array]) -> None:
    body, builder, proto = site.body, editor.builder(site.body), site.node.proto

    def read(position: int) -> Array:
        value = editor.input(site, position)
        return wide.get((body, value.name)) or (value.to(np.float32) if value.dtype == np.uint8 else value)

    if site.op_type in _CASTS and (output := site.output()) and output.dtype:
        value = read(0)
        if output.dtype == TensorProto.UINT8:
            value = wide[body, site.output_name()] = value if site.dtype() == "uint8" else _as_byte(value)
        editor.replace(site, [value.to(helper.tensor_dtype_to_np_dtype(output.dtype))], _WIDENED)
        return
    editor.note(_WIDENED)
    for position in range(len(proto.input)):
        if site.dtype(position) == "uint8":
            editor.set_input(site, position, read(position), None)

    def narrowed(name: str, inner: Array) -> Array:
        value = builder.named(inner.name, TensorProto.FLOAT)
        if site.op_type in _WRAPPING:
            value = value - (value / 256).floor() * 256
        wide[body, name] = value.floor() if site.op_type == "Div" else value
        return wide[body, name].to(np.uint8)

    for position, name in enumerate(proto.output):
        if (output := site.output(position)) and output.dtype == TensorProto.UINT8:
            editor.follow(site, position, lambda inner, name=name: narrowed(name, inner), None)  # type: ignore[misc]


def _as_byte(value: Array) -> Array:
    """What a cast to uint8 leaves of a value, in float32."""
    if value.dtype != bool:
        value = (value if value.dtype == np.int64 else value.to(np.int32)) % 256
    return value.to(np.float32)
