"""A layer's settings, kept in its node's metadata. TensorRT ignores them: they are for those who use its API."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from onnx import ModelProto, NodeProto

from converter.sampling.nodes import StandardNode
from converter.tensorrt.layers import LAYER_KINDS, Layer, layer_for, parse_setting, setting_text
from shapeinf.graph.nodes import nested_nodes
from shapeinf.sites import Site
from shapeinf.values import INDEX_TYPES

_PREFIX = "tensorrt."


@dataclass(frozen=True)
class NodeLayer:
    """The TensorRT layer that a node of a converted model means."""

    node: str
    _layer: Layer

    def to_dict(self) -> dict[str, Any]:
        return {"node": self.node, **self._layer.to_dict()}

    def apply(self, layer: Any) -> None:
        """Give these settings to a layer of TensorRT's Python API, such as `add_grid_sample` returns."""
        self._layer.apply(layer)


def annotate_in_place(site: Site, new_name: Callable[[str], str]) -> bool:
    """Returns whether that changed the node. A Slice of a shape samples nothing, and is left alone."""
    if node := StandardNode.of(site):
        return _annotate(site.node.proto, node.settings, new_name)
    x = site.input() if site.operator == "Slice" else None
    return x is not None and x.dtype not in INDEX_TYPES and _annotate(site.node.proto, {}, new_name)


def _annotate(node: NodeProto, attributes: Mapping[str, Any], new_name: Callable[[str], str]) -> bool:
    layer = layer_for(node.op_type, attributes)
    if layer is None or not layer.settings:
        return False
    wanted = {_PREFIX + name: setting_text(setting) for name, setting in layer.settings.items()}
    if node.name and wanted == _annotations(node):
        return False
    node.name = node.name or new_name(node.op_type)
    remove_annotations(node)
    for key, value in wanted.items():
        node.metadata_props.add(key=key, value=value)
    return True


def remove_annotations(node: NodeProto) -> None:
    for index, entry in reversed(list(enumerate(node.metadata_props))):
        if entry.key.startswith(_PREFIX):
            del node.metadata_props[index]


def layers_of(model: ModelProto) -> list[NodeLayer]:
    """The layer of each annotated node."""
    layers = []
    for node in nested_nodes(chain(model.graph.node, *(function.node for function in model.functions))):
        if node.op_type in LAYER_KINDS and (annotations := _annotations(node)):
            named = ((key.removeprefix(_PREFIX), text) for key, text in annotations.items())
            settings = {name: setting for name, text in named if (setting := parse_setting(name, text)) is not None}
            layers.append(NodeLayer(node.name, Layer(LAYER_KINDS[node.op_type], settings)))
    return layers


def _annotations(node: NodeProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in node.metadata_props if entry.key.startswith(_PREFIX)}
