"""Nodes that two models have in common. What inference cannot judge behaves alike in both, if it is such a twin."""

from __future__ import annotations

import hashlib
import math
from collections import ChainMap
from collections.abc import Mapping, MutableMapping
from contextlib import suppress

from onnx import AttributeProto, GraphProto, NodeProto, SparseTensorProto, TensorProto, numpy_helper

from onnxfit.files import ModelFile
from onnxfit.files.model_file import with_data
from onnxfit.files.tensors import external_entries
from shapeinf.graph.nodes import callee, canonical_domain, functions_of, initializers, opset_versions, subgraphs
from shapeinf.values import dtype_name

_MOST_SCALES = 16
"""A tensor of floats that is longer holds weights. Training changes those, and no shape follows them."""


class Digests:
    """For each node and value of the main graph, a digest of all that leads to it. Only the inputs' names count."""

    def __init__(self, model: ModelFile) -> None:
        self._model, self._opsets = model, opset_versions(model.proto.opset_import)
        self._functions = functions_of(model.proto)
        self._all_functions = _digest(*(function.SerializeToString() for function in self._functions.values()))
        self.values = {value.name: _digest(value.name) for value in model.proto.graph.input}
        self.nodes = self._walk(model.proto.graph, self.values, 0)

    def _walk(self, graph: GraphProto, values: MutableMapping[str, bytes], depth: int) -> list[bytes]:
        values.update({name: self._tensor(tensor) for name, tensor in initializers(graph).items()})
        nodes = []
        for node in graph.node:
            nodes.append(digest := self._node(node, values, depth))
            values.update({name: _digest(digest, place) for place, name in enumerate(node.output) if name})
        return nodes

    def _node(self, node: NodeProto, values: MutableMapping[str, bytes], depth: int) -> bytes:
        domain, bodies = canonical_domain(node.domain), subgraphs(node)
        return _digest(
            (domain, node.op_type, node.overload, self._opsets.get(domain), list(map(bool, node.output))),
            self._all_functions if callee(node) in self._functions else None,
            [self._value(name, values) for name in node.input],
            sorted((attribute.name, self._attribute(attribute)) for attribute in node.attribute),
            sorted((name, self._body(body, values, depth + 1)) for name, body in bodies),
        )

    def _value(self, name: str, values: Mapping[str, bytes]) -> bytes:
        """A value that is read before it is written, in a graph that is not sorted, has no twin."""
        return values.get(name, _digest(id(self))) if name else b""

    def _body(self, graph: GraphProto, outer: MutableMapping[str, bytes], depth: int) -> bytes:
        values = ChainMap({value.name: _digest(depth, place) for place, value in enumerate(graph.input)}, outer)
        nodes = self._walk(graph, values, depth)
        return _digest(sorted(nodes), [self._value(output.name, values) for output in graph.output])

    def _attribute(self, attribute: AttributeProto) -> bytes:
        if attribute.type in (AttributeProto.GRAPH, AttributeProto.GRAPHS):
            return b""
        return self._tensor(attribute.t) if attribute.HasField("t") else _digest(attribute.SerializeToString())

    def _tensor(self, tensor: TensorProto | SparseTensorProto) -> bytes:
        if isinstance(tensor, SparseTensorProto):
            return _digest(tensor.SerializeToString())
        form = tensor.data_type, tensor.dims[:]
        if "float" in (dtype_name(tensor.data_type) or "") and math.prod(tensor.dims) > _MOST_SCALES:
            return _digest(form)
        tensor = with_data(tensor, self._model.name)
        if tensor.data_location == TensorProto.EXTERNAL:
            return _digest(form, self._model.folder and self._model.folder.resolve(), external_entries(tensor))
        with suppress(ValueError, TypeError, KeyError):  # the data does not fit the shape or the type
            tensor = numpy_helper.from_array(numpy_helper.to_array(tensor))
        return _digest(form, hashlib.sha256(tensor.SerializeToString()).digest())


def _digest(*parts: object) -> bytes:
    return hashlib.sha256(repr(parts).encode()).digest()
