"""What a model is compared with."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from converter.passes.half.emulate import holds_half
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.wording import bracketed
from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile
from onnxfit.layouts import fits
from onnxfit.running.comparing.comparer import computes_in_half
from onnxfit.running.comparing.differences import in_type
from onnxfit.running.sessions import Session
from onnxfit.verifying.probes import inner_values, with_outputs
from onnxfit.verifying.report import SOURCE_MODEL
from shapeinf import infer
from shapeinf.input_names import DimNames, fed_inputs
from shapeinf.values import NumpyArray


@dataclass(frozen=True)
class Step:
    """A tensor that a reference computes on its way."""

    value: NumpyArray
    place: str
    """For people: the module and line, or the value's name."""
    node: str = ""
    """The name of the node whose first output it is."""


class Reference(ABC):
    name: str
    repaired: Collection[str] = ()
    """The outputs that are meant to differ."""
    is_traced = False
    """Whether it is itself a trace, which refuses sizes that its module takes."""
    is_half = False
    """Whether it computes in 16 bits."""
    rounds = False
    """Whether it is an ONNX model that holds float16."""

    @abstractmethod
    def run(self, feeds: Mapping[str, NumpyArray]) -> dict[str, Any]:
        """The outputs, under the model's names for them. It raises RefusedError for inputs that it does not take."""

    def aligned(self, wanted: Any, got: Any) -> Any:
        """One of the outputs, in the form in which the model gives it."""
        return wanted

    def steps(self, feeds: Mapping[str, NumpyArray]) -> Mapping[Hashable, Step]:
        """In the order in which they are computed, under keys that are the same at each size."""
        return {}

    @property
    def nodes(self) -> Mapping[str, NodeProto]:
        """Those of an ONNX model's main graph, by the values that they write."""
        return {}

    def values(self, feeds: Mapping[str, NumpyArray], names: Collection[str]) -> Mapping[str, Any]:
        """Some of what those nodes read or write."""
        return {}


class OnnxReference(Reference):
    """Another model. Inputs and outputs pair up by name where both have the same names, and otherwise by position."""

    def __init__(self, name: str, reference: ModelFile, model: ModelFile, repaired: Collection[str] = ()) -> None:
        self.name, self.repaired, self._reference = name, repaired, reference
        self._start = partial(Session, trust_names=False, slices_gathers=name != SOURCE_MODEL)
        self._session = self._start(reference)
        self._watching: dict[frozenset[str], Session] = {}
        self.rounds = holds_half(reference.proto)
        types = {value.name: value.type.tensor_type.elem_type for value in reference.proto.graph.input}
        self._dtypes = {name: helper.tensor_dtype_to_np_dtype(dtype) for name, dtype in types.items() if dtype}
        self._shapes = DimNames(fed_inputs(reference.proto.graph)).declared
        self._inputs = _paired(reference.input_names, model.input_names)
        self._outputs = _paired(*([output.name for output in file.proto.graph.output] for file in (model, reference)))

    @cached_property
    def is_half(self) -> bool:  # type: ignore[override]
        return computes_in_half(infer(self._reference.proto, folder=self._reference.folder))

    def run(self, feeds: Mapping[str, NumpyArray]) -> dict[str, Any]:
        feeds = self._renamed(feeds)
        for name, declared in self._shapes.items():
            # onnxruntime lets any shape pass for a declared scalar.
            if name in feeds and declared and not fits(np.shape(feeds[name]), declared):
                raise RefusedError(f"its input '{name}' has the shape {bracketed(declared)}")
        return {self._outputs[name]: value for name, value in self._session.run(feeds).items()}

    def steps(self, feeds: Mapping[str, NumpyArray]) -> Mapping[Hashable, Step]:
        values = inner_values(self._reference, self._renamed(feeds))
        nodes = {node.output[0]: node.name for node in self.nodes.values()}
        return {name: Step(value, f"'{name}' in {self.name}", nodes.get(name, "")) for name, value in values.items()}

    @property
    def nodes(self) -> Mapping[str, NodeProto]:
        return {name: node for node in self._reference.proto.graph.node for name in node.output}

    def values(self, feeds: Mapping[str, NumpyArray], names: Collection[str]) -> Mapping[str, Any]:
        if (key := frozenset(names)) not in self._watching:
            self._watching[key] = self._start(with_outputs(self._reference, names))
        return self._watching[key].run(self._renamed(feeds))

    def _renamed(self, feeds: Mapping[str, NumpyArray]) -> dict[str, NumpyArray]:
        renamed = {self._inputs.get(name, name): array for name, array in feeds.items()}
        return {name: in_type(array, self._dtypes.get(name, array.dtype)) for name, array in renamed.items()}


def fixed_sizes(reference: ModelFile, model: Analysis) -> dict[str, int]:
    """The reference's fixed size for each dynamic dim of the model. Only there can the two be compared."""
    declared = DimNames(fed_inputs(reference.proto.graph)).declared
    theirs = _paired(reference.input_names, model.model.input_names)
    return {
        dim: size
        for name, shape in model.input_shapes().items()
        for dim, size in zip(shape or (), declared.get(theirs.get(name, name), ()), strict=False)
        if isinstance(dim, str) and isinstance(size, int) and size > 0
    }


def _paired(names: list[str], others: list[str]) -> dict[str, str]:
    """For each of the others, its name among `names`. One that has no partner keeps its own."""
    if set(names) <= set(others) or set(others) <= set(names):
        return {other: other for other in others}
    unpaired = {other: f"{other} of the reference" if other in names else other for other in others}
    return unpaired | dict(zip(others, names, strict=False))
