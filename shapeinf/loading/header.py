"""What onnxruntime demands of a model as a whole, and of the calls of its functions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from onnx import FunctionProto, ModelProto

from shapeinf.loading.problem import Problem
from shapeinf.loading.registry import registry
from shapeinf.sites import Body, Site


def malformed_header(model: ModelProto) -> Iterator[Problem]:
    if not model.HasField("ir_version"):
        yield Problem(None, "the model has no IR version", key="no-ir-version")
    if not model.graph.output:
        yield Problem(None, "the model has no outputs", key="no-outputs")
    keys = Counter((function.domain, function.name, function.overload) for function in model.functions)
    for (_, name, _), count in keys.items():
        if count > 1:
            yield Problem(None, f"the function '{name}' is defined {count} times", key=f"repeated-function: {name}")


def malformed_call(body: Body) -> Iterator[Problem]:
    function, call = body.proto, body.owner
    if call is None or not isinstance(function, FunctionProto):
        return
    if call.body.owner is None and call.domain not in (*call.body.opsets, *registry()["newest_imports"]):
        yield unimported(call)
    for side, given, formal in (
        ("input", call.node.inputs, function.input),
        ("output", call.node.outputs, function.output),
    ):
        if len(given) > len(formal):
            message = f"it has {len(given)} {side}s, but its function has {len(formal)}"
            yield Problem(call.node, message, key=f"{side}-count: {call.operator} {len(given)}")


def unimported(site: Site) -> Problem:
    message, advice = f"the domain '{site.domain}' is not imported", "add it to the model's opset_import"
    return Problem(site.node, message, advice, key="unimported-domain")
