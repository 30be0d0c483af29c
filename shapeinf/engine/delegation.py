"""onnx's own inference for one node. It serves where dims pass through with no arithmetic."""

from __future__ import annotations

from onnx import NodeProto, TypeProto, checker, helper, numpy_helper, shape_inference

from shapeinf.dims.handle import Dim, DimensionHandle
from shapeinf.engine.context import Context, Unresolved
from shapeinf.engine.schemas import find_schema
from shapeinf.engine.values import OptionalValue, Shape, Tensor, TensorSequence, UnknownInput, Value
from shapeinf.limits import MAX_FOLDED_ELEMENTS
from shapeinf.nodes import canonical_domain


def infer_with_onnx(ctx: Context) -> list[Value]:
    """The node's outputs as onnx sees them. This states no requirement: the calling rule does that."""
    domain = canonical_domain(ctx.node.proto.domain)
    schema = find_schema(domain, ctx.node.proto.op_type, ctx.opset)
    if schema is None:
        raise Unresolved("onnx has no schema for it")
    node = NodeProto(op_type=ctx.node.proto.op_type, domain=domain, output=ctx.node.proto.output)
    for name, attribute in ctx.attributes.items():
        node.attribute.append(attribute)
        node.attribute[-1].name = name
    node.input.extend("" if value is None else f"input {position}" for position, value in enumerate(ctx.inputs))
    inputs = {name: value for name, value in zip(node.input, ctx.inputs, strict=True) if value is not None}
    handles: dict[str, DimensionHandle] = {}
    types = {name: _type_of(value, handles) for name, value in inputs.items()}
    data = {
        name: numpy_helper.from_array(value.numbers, name)
        for name, value in inputs.items()
        if isinstance(value, Tensor) and value.shape.holds_at_most(MAX_FOLDED_ELEMENTS) and value.numbers is not None
    }
    opsets = [helper.make_opsetid(domain, ctx.opset)]
    try:
        outputs = shape_inference.infer_node_outputs(schema.onnx, node, types, data, opset_imports=opsets)
    except (shape_inference.InferenceError, checker.ValidationError) as error:
        raise Unresolved(f"onnx's inference refuses it: {' '.join(str(error).split())}") from error
    return [_value_of(ctx, outputs.get(name, TypeProto()), handles) for name in node.output]


def _type_of(value: Value, handles: dict[str, DimensionHandle]) -> TypeProto:
    if isinstance(value, OptionalValue):
        return helper.make_optional_type_proto(_type_of(value.content, handles))
    if isinstance(value, TensorSequence):
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(value.element.dtype, None))
    if not value.dtype:
        raise UnknownInput
    dims: list[int | str] = []
    for dim in value.shape:
        if dim.constant is None:
            handles[f"dim {id(dim.size)}"] = dim
        dims.append(f"dim {id(dim.size)}" if dim.constant is None else dim.constant)
    return helper.make_tensor_type_proto(value.dtype, dims)


def _value_of(ctx: Context, proto: TypeProto, handles: dict[str, DimensionHandle]) -> Value:
    tensor = proto.tensor_type
    if not tensor.HasField("shape"):
        return Tensor(None, tensor.elem_type)
    dims: list[Dim] = [
        dim.dim_value if dim.HasField("dim_value") else handles.get(dim.dim_param) or ctx.unknown_dim()
        for dim in tensor.shape.dim
    ]
    return Tensor(Shape(dims), tensor.elem_type)
