"""Declarations that onnxruntime holds a model to. It lets most false shapes pass, but no false type."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import GraphProto, TensorProto, TypeProto, ValueInfoProto

from shapeinf.graph.nodes import initializers
from shapeinf.loading.problem import HALF_CONVERSION, Problem, ProblemKind
from shapeinf.loading.signatures import type_name
from shapeinf.sites import Body, Site
from shapeinf.values import Tensor, TensorSequence, dtype_name


def is_stored(body: Body, name: str) -> bool:
    """Whether a value is an initializer or a Constant, which are one thing to onnxruntime."""
    if producer := body.producer(name):
        return producer.operator == "Constant"
    tensor = body.tensor(name)
    return tensor is not None and tensor.from_data is False and tensor.origin is not None and tensor.origin.node is None


def false_declarations(body: Body) -> Iterator[Problem]:
    yield from (problem for _, _, problem in mistyped(body))
    if isinstance(body.proto, GraphProto):
        yield from _other_containers(body)
        yield from _misshapen_defaults(body.proto)
    if body.owner is None:
        yield from _untyped_inputs(body)


def mistyped(body: Body) -> Iterator[tuple[ValueInfoProto, int, Problem]]:
    """Each declaration whose element type is not that of its tensor, with the true one."""
    graph = body.proto
    if not isinstance(graph, GraphProto):
        return
    # Of two declarations, onnxruntime keeps that of an input or output. A constant overrides all but an input's.
    inputs = {declared.name: declared for declared in graph.input}
    defaults = {stored.name: Tensor(None, stored.data_type) for stored in graph.initializer if stored.name in inputs}
    for name, declared in {**body.scope.declared, **inputs}.items():
        tensor, claim = defaults.get(name) or body.scope.values.get(name), declared.type.tensor_type.elem_type
        if not isinstance(tensor, Tensor) or not claim or tensor.dtype in (claim, TensorProto.UNDEFINED):
            continue
        if name in inputs or not is_stored(body, name):
            yield declared, tensor.dtype, _wrong_type(body, name, claim, tensor.dtype)


def _wrong_type(body: Body, name: str, claim: int, dtype: int) -> Problem:
    claimed, actual = dtype_name(claim), dtype_name(dtype)
    cause = f"{HALF_CONVERSION}; " if {claimed, actual} == {"float16", "float32"} else ""
    site = body.producer(name) or body.owner
    advice = f"{cause}declare it as {actual}"
    return _false_type(site, name, claimed, actual, advice, ProblemKind.DECLARED_TYPE)


def _false_type(
    site: Site | None, name: str, claimed: str | None, actual: str | None, advice: str, kind: ProblemKind
) -> Problem:
    message = f"'{name}' is declared as {claimed}, but is {actual}"
    return Problem(site.node if site else None, message, advice, kind, f"declared-type: {claimed} {actual}")


def _other_containers(body: Body) -> Iterator[Problem]:
    """A tensor that is declared as a sequence, or a sequence that is declared as anything that it is not."""
    for name, declared in body.scope.declared.items():
        value = body.scope.values.get(name)
        if isinstance(value, Tensor) and not declared.type.HasField("sequence_type"):
            continue
        if not isinstance(value, Tensor | TensorSequence) or not (site := body.producer(name)):
            continue
        claimed, actual = _declared_name(declared.type), type_name(value)
        if claimed and actual and claimed != actual and site.operator != "Constant":
            yield _false_type(site, name, claimed, actual, f"declare it as {actual}", ProblemKind.MALFORMED)


def _declared_name(declared: TypeProto) -> str | None:
    if declared.HasField("sequence_type"):
        element = _declared_name(declared.sequence_type.elem_type)
        return element and f"seq({element})"
    return dtype_name(declared.tensor_type.elem_type)


def _misshapen_defaults(graph: GraphProto) -> Iterator[Problem]:
    inputs = {declared.name: declared.type.tensor_type for declared in graph.input}
    for stored in graph.initializer[:]:
        if (claim := inputs.get(stored.name)) is None or not claim.HasField("shape"):
            continue
        fixed = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in claim.shape.dim]
        dims = stored.dims[:]
        if len(fixed) != len(dims) or any(0 <= claimed != dim for claimed, dim in zip(fixed, dims, strict=True)):
            shown = ", ".join("?" if dim < 0 else str(dim) for dim in fixed)
            message = f"the input '{stored.name}' is declared as [{shown}], but its initializer is {dims}"
            yield Problem(None, message, "correct its shape, or take it off the inputs", key="default-shape")


def _untyped_inputs(body: Body) -> Iterator[Problem]:
    assert isinstance(body.proto, GraphProto)
    stored = initializers(body.proto)
    for declared in body.proto.input:
        kind = declared.type.WhichOneof("value")
        if declared.name not in stored and (
            kind is None or (kind == "tensor_type" and not dtype_name(declared.type.tensor_type.elem_type))
        ):
            yield Problem(None, f"the input '{declared.name}' declares no type", key=f"untyped-input: {declared.name}")
