"""A model's sampling nodes, with what each means in PyTorch and in TensorRT."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from converter.sampling.nodes import StandardNode
from converter.sampling.readers import Reading, read_calls, reader_for
from converter.target import Effect
from converter.targets import target_named
from converter.tensorrt.layers import layer_for, setting_text
from onnxfit.analysis.analysis import Analysis
from onnxfit.checking.html.torch_calls import call_text, layout_mismatches, node_text
from shapeinf.graph.nodes import Address, Node

_TENSORRT = target_named("tensorrt")
_CONVERT = "`onnxfit convert --target tensorrt` replaces it"


@dataclass(frozen=True)
class Counterpart:
    """What a node is in one framework."""

    name: str
    settings: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sampling:
    operator: str
    pytorch: Counterpart
    tensorrt: Counterpart


def sampling_nodes(analysis: Analysis) -> dict[Sampling, list[str]]:
    """The paths of the nodes, grouped by their meaning."""
    groups: dict[Sampling, list[str]] = {}
    for node, sampling in sorted(_samplings(analysis), key=lambda pair: pair[0].address):
        groups.setdefault(sampling, []).append(node.path)
    return groups


def _samplings(analysis: Analysis) -> Iterator[tuple[Node, Sampling]]:
    inference = analysis.inference
    readings: dict[Address, Reading] = {}
    if any(reader_for(site.node.proto) for site in inference.sites()):
        inference, readings = read_calls(analysis.model.proto, analysis.model.folder)
    for site in inference.sites():
        if standard := StandardNode.of(site):
            yield site.node, Sampling(site.operator, _in_pytorch(standard), _in_tensorrt(standard))
        elif (reading := readings.get(site.node.address)) and reading.call:
            call = Counterpart(call_text(reading.call), doubts=reading.notes)
            yield site.node, Sampling(site.operator, call, Counterpart("not a standard node", doubts=(_CONVERT,)))


def _in_pytorch(node: StandardNode) -> Counterpart:
    if (meaning := node.meaning) is None:
        return Counterpart("no such mode")
    call, mismatches = node_text(node, meaning), (*meaning.mismatches, *layout_mismatches(node))
    name = f"closest to {call}" if mismatches else call
    return Counterpart(name, faults=mismatches, doubts=(meaning.caveat,) if meaning.caveat else ())


def _in_tensorrt(node: StandardNode) -> Counterpart:
    layer = layer_for(node.op_type, node.settings)
    found = list(_TENSORRT.review(node))
    return Counterpart(
        layer.kind if layer else "no layer",
        tuple(f"{name} = {setting_text(setting)}" for name, setting in layer.settings.items()) if layer else (),
        tuple(limitation.reason for limitation in found if limitation.effect is not Effect.UNVERIFIED),
        tuple(limitation.reason for limitation in found if limitation.effect is Effect.UNVERIFIED),
    )
