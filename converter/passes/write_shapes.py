"""Writing inferred shapes into a model."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from copy import deepcopy

from onnx import GraphProto, ModelProto, TensorShapeProto, TypeProto, ValueInfoProto, shape_inference

from converter.graph.editor import Editor
from converter.graph.strict import ONNX_ERRORS, onnx_error
from shapeinf.dims.bounds import bounds
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Size, Source, sources_of
from shapeinf.dims.facts import Facts
from shapeinf.dims.handle import DimensionHandle
from shapeinf.dims.logic import at_most
from shapeinf.dims.printing import Printer
from shapeinf.graph.nodes import declarations, nested_graphs
from shapeinf.inference import Inference
from shapeinf.sites import Body, sizes_of
from shapeinf.values import Tensor, dtype_name

# onnxruntime takes dims with one name for equal, so a long expression is left unnamed rather than cut short.
_LONGEST_NAME = 120


def write_shapes(editor: Editor) -> bool:
    """Replace the declared shapes by the inferred ones, pinned inputs' too. Returns whether onnx accepts them all."""
    _Writer(editor.inference).refresh(editor.inference.graph)
    if error := onnx_error(editor.model):
        _keep_what_onnx_confirms(editor.model)
    editor.note(None)
    return not error


def refresh_shapes(editor: Editor, names: Collection[str]) -> None:
    """Write the shapes of these tensors, and those in subgraphs. The main graph's other declarations stay."""
    graph = editor.model.graph
    parts = graph.input, graph.value_info, graph.output
    before = [deepcopy(list(part)) for part in parts]
    write_shapes(editor)
    types = {value.name: deepcopy(value.type) for value in declarations(graph) if value.name in names}
    for part, values in zip(parts, before, strict=True):
        del part[:]
        part.extend(values)
    for value in (*graph.value_info, *graph.output):
        if value.name in types:
            value.type.CopyFrom(types[value.name])


class _Writer:
    def __init__(self, inference: Inference) -> None:
        inputs = inference.inputs
        self._optional = inputs.optional
        self._printer = Printer([*inputs.symbols, *inputs.names.identifiers])
        self._file_names: dict[Size, str] = {
            inputs.symbols[identifier].expr: name
            for name, identifier in inputs.names.identifiers.items()
            if identifier in inputs.symbols
        }
        self._types: dict[object, TypeProto.Tensor] = {}
        self._filled = Facts()
        for symbol in inputs.symbols.values():
            self._filled.assume(at_most(1, symbol.expr))

    def refresh(self, body: Body) -> None:
        if not isinstance(body.proto, GraphProto) or _shapes_an_empty_result(body):
            return
        stated = declarations(body.proto)
        names = {value.name for value in stated}
        for name in (name for node in body.proto.node[:] for name in node.output[:] if name and name not in names):
            value = body.tensor(name)
            if value and dtype_name(value.dtype) and value.known_shape is not None and body.guard is not False:
                body.proto.value_info.add(name=name).type.tensor_type.CopyFrom(self._type(value, body))
        for declared in stated:
            value = body.tensor(declared.name)
            if value is None or value.known_shape is None or not dtype_name(value.dtype):
                continue
            if body.outer is None and declared.name in self._optional:
                continue
            tensor = declared.type.tensor_type
            before = deepcopy(tensor.shape.dim[:])
            tensor.CopyFrom(self._type(value, body))
            is_output = body.outer is None and declared.name in body.output_names
            for dim, old, inferred in zip(tensor.shape.dim, before, value.shape, strict=False):
                if old.denotation:
                    dim.denotation = old.denotation
                # An output keeps the name `batch`, rather than a formula that differs from it only for an empty input.
                if is_output and self._file_names.get(substitute(inferred.size, {}, self._filled)) == old.dim_param:
                    dim.dim_param = old.dim_param
        for bodies in body.children.values():
            for inner in bodies.values():
                self.refresh(inner)

    def _type(self, value: Tensor, body: Body) -> TypeProto.Tensor:
        if (key := (value.dtype, sizes_of(value), body.outer is None)) not in self._types:
            shape = TensorShapeProto(dim=[self._dim(dim, body) for dim in value.shape])
            self._types[key] = TypeProto.Tensor(elem_type=value.dtype, shape=shape)
        return self._types[key]

    def _dim(self, dim: DimensionHandle, body: Body) -> TensorShapeProto.Dimension:
        if dim.constant is not None:
            return TensorShapeProto.Dimension(dim_value=dim.constant)
        # In a subgraph, a dim that depends on data can differ from one run of it to the next.
        if dim.is_known and (body.outer is None or sources_of(dim.size) == {Source.INPUT}):
            name = self._file_names.get(dim.size) or self._printer(dim.size)
            if len(name) <= _LONGEST_NAME:
                return TensorShapeProto.Dimension(dim_param=name)
        return TensorShapeProto.Dimension()


def _shapes_an_empty_result(body: Body) -> bool:
    """If a Loop makes no trip, onnxruntime takes the shapes of its scan outputs from what its body declares."""
    loop = body.owner
    if loop is None or loop.operator != "Loop" or len(loop.node.outputs) <= len(loop.node.inputs) - 2:
        return False
    return body.trips is None or bounds(body.trips).low < 1


def _computed_values(model: ModelProto) -> Iterator[ValueInfoProto]:
    for depth, graph in enumerate(nested_graphs(model.graph)):
        fed = {each.name for each in model.graph.input}
        yield from (
            each for each in (*(graph.input if depth else ()), *graph.value_info, *graph.output) if each.name not in fed
        )


def _keep_what_onnx_confirms(model: ModelProto) -> None:
    """onnx and onnxruntime size a few operators differently. Unset the numbers that onnx does not arrive at."""
    bare = ModelProto()
    bare.CopyFrom(model)
    for declared in _computed_values(bare):
        if declared.type.HasField("tensor_type"):
            declared.type.tensor_type.ClearField("shape")
    try:
        theirs = {each.name: each.type.tensor_type for each in _computed_values(shape_inference.infer_shapes(bare))}
    except ONNX_ERRORS:  # onnx refuses the model whatever shapes it holds
        return
    for declared in _computed_values(model):
        ours, other = declared.type.tensor_type.shape.dim, theirs.get(declared.name)
        if other is not None and other.HasField("shape") and len(other.shape.dim) != len(ours):
            declared.type.tensor_type.shape.CopyFrom(TensorShapeProto(dim=[{}] * len(other.shape.dim)))
            continue
        for axis, dim in enumerate(ours):
            if dim.HasField("dim_value") and (other is None or dim not in other.shape.dim[axis : axis + 1]):
                dim.ClearField("dim_value")
    if onnx_error(model) and not onnx_error(bare):
        # A rank alone can make onnx refuse a node that runs, such as an Einsum whose ellipses differ in length.
        outputs = {output.name for output in model.graph.output}
        for declared in _computed_values(model):
            is_confirmed = declared.name in theirs and theirs[declared.name].HasField("shape")
            # A Loop needs the shapes of its counter and its flag.
            is_single = all(dim.dim_value == 1 for dim in declared.type.tensor_type.shape.dim)
            if not (is_confirmed or is_single or declared.name in outputs):
                declared.type.tensor_type.ClearField("shape")
