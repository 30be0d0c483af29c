"""What onnxruntime demands of the subgraphs of an If, a Loop or a Scan."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import GraphProto

from shapeinf.loading.problem import Problem
from shapeinf.loading.signatures import type_name
from shapeinf.sites import Body, Site


def malformed_subgraph(body: Body) -> Iterator[Problem]:
    graph, owner = body.proto, body.owner
    if owner is None or not isinstance(graph, GraphProto):
        return
    if not graph.name:
        yield Problem(owner.node, "one of its subgraphs has no name", key="unnamed-subgraph")
    for name in body.output_names:
        if name not in body.scope.values:
            message = f"its subgraph returns '{name}', which is a value of an outer graph"
            yield Problem(owner.node, message, "pass it through an Identity", key="outer-output")
    for site in body.sites:
        for name in site.node.outputs:
            if owner.body.value(name) and not owner.body.producer(name):
                message = f"it writes '{name}', which is an input or initializer of an outer graph"
                yield Problem(site.node, message, key="shadowed-name")
    if owner.operator in ("Loop", "Scan", "SequenceMap"):
        needed = len(owner.node.outputs) + (owner.operator == "Loop")  # a Loop's body returns its condition too
        if len(graph.output) != needed:
            yield Problem(
                owner.node, f"its body must have {needed} outputs, not {len(graph.output)}", key="body-outputs"
            )
    if owner.operator == "Scan":
        yield from _misshapen_slices(owner, body, graph)
    elif owner.operator == "If" and body is owner.bodies.get("else_branch"):
        yield from _unlike_branches(owner, body)


def _misshapen_slices(scan: Site, body: Body, graph: GraphProto) -> Iterator[Problem]:
    """Only in the inputs of a Scan's body is a false shape fatal."""
    for declared in graph.input:
        claim, tensor = declared.type.tensor_type, body.tensor(declared.name)
        if tensor is None or tensor.known_shape is None or not claim.HasField("shape"):
            continue
        if len(claim.shape.dim) != tensor.rank:
            message = f"its body declares '{declared.name}' with rank {len(claim.shape.dim)}, not {tensor.rank}"
            yield Problem(scan.node, message, "declare a scanned input without its scanned axis", key="slice-rank")


def _unlike_branches(site: Site, otherwise: Body) -> Iterator[Problem]:
    then = site.bodies.get("then_branch", otherwise)
    counts = [len(then.output_names), len(otherwise.output_names)]
    if set(counts) != {len(site.node.outputs)}:
        yield Problem(
            site.node,
            f"it has {len(site.node.outputs)} outputs, and its branches {counts[0]} and {counts[1]}",
            key="branch-outputs",
        )
        return
    for output, first, second in zip(site.node.outputs, then.output_names, otherwise.output_names, strict=True):
        tensors = then.tensor(first), otherwise.tensor(second)
        types = list(map(type_name, tensors))
        if None not in types and types[0] != types[1]:
            message = f"'{output}' is {types[0]} in one branch and {types[1]} in the other"
            key = f"branch-types: {types[0]} {types[1]}"
            yield Problem(site.node, message, "cast one to the type of the other", key=key)
