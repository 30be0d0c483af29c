"""onnx's node cases with another type, opset or attribute, against onnxruntime's own verdict on loading them."""

import random
from collections import Counter
from copy import deepcopy

from onnx import AttributeProto, TensorProto, helper

import shapeinf
from benchmarks.node_cases import node_cases
from shapeinf.graph.nodes import opset_versions
from shapeinf.loading import load_problems
from shapeinf.loading.registry import registry
from shapeinf.loading.signatures import find_signature
from tests.support.graphs import ones, session

TYPES = [TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.UINT8]
VALUES = {
    AttributeProto.INT: [-1, 0, 2],
    AttributeProto.FLOAT: [0.0, -1.0],
    AttributeProto.STRING: ["other", "VALID"],
    AttributeProto.INTS: [[], [0, 0], [1, 1, 1, 1]],
}
LEAST_CAUGHT = 0.98


def retyped(proto, rng):
    dtype = rng.choice(TYPES)
    for declared in proto.graph.input[: rng.randint(1, 3)]:
        if declared.type.HasField("tensor_type"):
            declared.type.tensor_type.elem_type = dtype


def renumbered(proto, rng):
    if not proto.opset_import[0].domain:
        proto.opset_import[0].version = rng.randint(10, registry()["opsets"][""])


def with_another_setting(proto, rng):
    node = proto.graph.node[0]
    signature = find_signature(node.domain, node.op_type, opset_versions(proto.opset_import)[node.domain])
    if signature and (settings := sorted(item for item in signature.attribute_types.items() if item[1] in VALUES)):
        name, kind = rng.choice(settings)
        others = [attribute for attribute in node.attribute if attribute.name != name]
        del node.attribute[:]
        node.attribute.extend([*others, helper.make_attribute(name, rng.choice(VALUES[kind]), attr_type=kind)])


def mutants():
    rng = random.Random(0)
    by_operator = {
        case.model.graph.node[0].op_type: case.model for case in node_cases() if len(case.model.graph.node) == 1
    }
    for original in by_operator.values():
        for mutate in (retyped, retyped, renumbered, *[with_another_setting] * 3):
            proto = deepcopy(original)
            proto.opset_import[0].version = min(proto.opset_import[0].version, registry()["opsets"][""])
            for declared in proto.graph.output:
                declared.ClearField("type")
            mutate(proto, rng)
            yield proto


def fails_to_run(proto):
    shapes = {value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim] for value in proto.graph.input}
    loaded, feeds = session(proto), ones(proto, shapes)
    try:
        loaded.run(None, feeds)
    except Exception:
        return True
    return False


def test_what_runs_has_no_problem_and_nearly_all_else_is_caught():
    caught = Counter()
    for proto in mutants():
        inference = shapeinf.infer(proto)
        problems = list(load_problems(inference))
        try:
            session(proto)
        except Exception:  # onnxruntime's errors share no base class
            caught[bool(problems or inference.trail.failure)] += 1
        else:
            assert not problems or fails_to_run(proto), proto.graph.name
    assert caught[True] >= LEAST_CAUGHT * caught.total() > 200
