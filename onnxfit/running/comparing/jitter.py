"""Running a model with its floats moved a little, to see which of its results rounding can change."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto, helper, numpy_helper

from converter.graph.names import Names, value_names
from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile
from onnxfit.running.comparing.decisions import Decisions
from onnxfit.running.sessions import Session
from shapeinf.positions import FLOATS
from shapeinf.sites import Body, Site
from shapeinf.values import NumpyArray

_ROUNDS = 4
# What parts equal values that are all zero, and the share of the jitter that an input of zeros gets.
_LEAST_STEP, _LEAST_FLOAT16_STEP, _SHARE_FOR_ZEROS = 1e-30, 1e-5, 1e-3

Outputs = Mapping[str, Any]


class Jitter:
    """It moves the float inputs, the floats that are made from integers, and what a node rounds, compares or ranks."""

    def __init__(self, model: ModelFile, graph: Body, decisions: Decisions, share: float) -> None:
        self._model, self._graph, self._decisions, self._share = model, graph, decisions, share

    def runs(self, feeds: Mapping[str, NumpyArray]) -> Iterator[list[Outputs]]:
        """Pairs of runs that are moved in opposite ways, so that one of them crosses any tie that is near."""
        for seed in range(_ROUNDS):
            try:
                yield [
                    session.run(jittered(feeds, sign * self._share, seed)) for sign, session in self._sessions.items()
                ]
            except RefusedError:
                return

    @cached_property
    def _sessions(self) -> dict[int, Session]:
        """Their random nodes have the same seeds, and stay in step as long as both run on the same shapes."""
        ahead, behind = (self._with_noise(sign * self._share) for sign in (1, -1))
        first = Session(ahead, trust_names=False)
        is_unchanged = len(ahead.proto.graph.node) == len(self._model.proto.graph.node)
        return {1: first, -1: first if is_unchanged else Session(behind, trust_names=False)}

    def _with_noise(self, share: float) -> ModelFile:
        proto = deepcopy(self._model.proto)
        noise = _Noise(proto.graph, share)
        for site in self._graph.sites:
            node = proto.graph.node[site.node.index]
            for position in self._decisions.stepped_inputs(site):
                name, tensor = site.input_name(position), site.input(position)
                assert tensor is not None
                node.input[position] = noise.across_steps(name, tensor.dtype, self._decisions.ranks(site))
            if self._makes_floats(site) and (output := site.output()):
                node.output[0] = noise.names.new("exact")
                noise.relative(node.output[0], output.dtype).output[0] = site.output_name()
        return replace(self._model, proto=proto)

    def _makes_floats(self, site: Site) -> bool:
        """Such as an embedding, or the cast of a photo."""
        source = site.input()
        is_start = source is not None and not (source.from_data and source.dtype in FLOATS)
        return (
            site.operator in ("Cast", "Gather") and is_start and self._decisions.is_measured(site, site.output_name())
        )


class _Noise:
    """Writes nodes that every opset from 8 has. onnxruntime sorts them into place."""

    def __init__(self, graph: GraphProto, share: float) -> None:
        self._graph, self._share, self.names = graph, share, Names(value_names(graph))

    def relative(self, name: str, dtype: int) -> Any:
        x = self._value("Cast", name, to=TensorProto.FLOAT)
        return self._moved(x, x, dtype)

    def across_steps(self, name: str, dtype: int, parts_zeros: bool) -> str:
        """A value near 0 moves as much as a typical one, since it is a difference of such."""
        x = self._value("Cast", name, to=TensorProto.FLOAT)
        size = self._value("Min", self._value("Abs", x), self._constant(np.finfo(np.float32).max))
        typical = self._value("ReduceMean", self._value("Min", size, self._constant(1)), keepdims=0)
        least = (_LEAST_FLOAT16_STEP if dtype == TensorProto.FLOAT16 else _LEAST_STEP) / abs(self._share)
        size = self._value("Sum", size, typical, self._constant(least if parts_zeros else 0))
        return str(self._moved(x, size, dtype).output[0])

    def _moved(self, x: str, size: str, dtype: int) -> Any:
        noise = self._value("RandomUniformLike", x, low=-1.0, high=1.0, seed=float(len(self._graph.node)))
        step = self._value("Mul", self._value("Mul", noise, self._constant(self._share)), size)
        self._value("Cast", self._value("Add", x, step), to=dtype)
        return self._graph.node[-1]

    def _constant(self, number: Any) -> str:
        return self._value("Constant", value=numpy_helper.from_array(np.array(number, np.float32)))

    def _value(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = self.names.new("jitter")
        self._graph.node.append(helper.make_node(operator, inputs, [name], **attributes))
        return name


def jittered(feeds: Mapping[str, NumpyArray], share: float, seed: int = 0) -> dict[str, NumpyArray]:
    rng = np.random.default_rng(seed)
    return {name: _jittered(array, share, rng) if array.dtype.kind == "f" else array for name, array in feeds.items()}


def _jittered(array: NumpyArray, share: float, rng: np.random.Generator) -> NumpyArray:
    """A few whole numbers stay, as they may be flags or sizes, and so does a mask."""
    noise = share * (2 * np.asarray(rng.random(array.shape, np.float32)) - 1)
    if array.size > 4 and not array.any():
        return np.asarray(noise * _SHARE_FOR_ZEROS, array.dtype)
    is_exact = (array == np.round(array)).all() and (array.size <= 4 or np.abs(array).max() <= 1)
    return array if is_exact else np.asarray(array * (1 + noise), array.dtype)
