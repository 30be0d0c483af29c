"""Judging a 16-bit model that ranks or compares. Its errors reorder close scores, and all that follows then differs."""

from __future__ import annotations

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, helper

from converter.graph.names import Names, value_names
from onnxfit.files import ModelFile
from onnxfit.running.comparing.decisions import Decisions
from onnxfit.running.comparing.differences import HALF_PRECISION_TOLERANCE, in_type, share_of_spread
from onnxfit.running.sessions import Session
from onnxfit.verifying.probes import with_outputs
from onnxfit.verifying.references import Reference
from shapeinf.sites import Body
from shapeinf.values import NumpyArray


class SharedChoices:
    """The nodes that rank or compare in both a model and its reference, which must be an ONNX model."""

    def __init__(self, model: ModelFile, graph: Body, decisions: Decisions, reference: Reference) -> None:
        self._model, self._reference = model, reference
        theirs = reference.nodes
        self._scores: list[tuple[str, str]] = []
        self._dtypes: dict[str, np.dtype[Any]] = {}
        for site in filter(decisions.chooses, graph.sites):
            ours, tensor = site.node.proto, site.output(len(site.node.outputs) - 1)
            if tensor and (twin := theirs.get(ours.output[-1])) and _form(twin) == _form(ours):
                self._scores += [pair for pair in zip(ours.input, twin.input, strict=True) if all(pair)]
                self._dtypes[ours.output[-1]] = helper.tensor_dtype_to_np_dtype(tensor.dtype)

    def following_reference(self, feeds: Mapping[str, NumpyArray]) -> dict[str, Any] | None:
        """The model's outputs if it goes on from the reference's choices; None unless it has much the same scores."""
        if not self._dtypes:
            return None
        wanted = self._reference.values(feeds, [*self._dtypes, *(theirs for _, theirs in self._scores)])
        chosen = {name: in_type(wanted[name], dtype) for name, dtype in self._dtypes.items()}
        got = self._session.run({**feeds, **chosen})
        return got if all(_is_close(got[ours], wanted[theirs]) for ours, theirs in self._scores) else None

    @cached_property
    def _session(self) -> Session:
        model = replace(self._model, proto=with_inputs(self._model.proto, self._dtypes))
        return Session(with_outputs(model, [ours for ours, _ in self._scores]), trust_names=False)


def _form(node: NodeProto) -> tuple[Any, ...]:
    return node.op_type, len(node.input), {one.name: helper.get_attribute_value(one) for one in node.attribute}


def _is_close(got: NumpyArray, wanted: NumpyArray) -> bool:
    if wanted.dtype.kind != "f":
        return np.array_equal(got, wanted)
    return share_of_spread(got, wanted) <= HALF_PRECISION_TOLERANCE


def with_inputs(source: ModelProto, dtypes: Mapping[str, np.dtype[Any]]) -> ModelProto:
    """The model, with these values fed and no longer computed."""
    model = deepcopy(source)
    names = Names(value_names(model.graph))
    for node in model.graph.node if dtypes else ():
        node.output[:] = [names.new(name) if name in dtypes else name for name in node.output]
    for name, dtype in dtypes.items():
        model.graph.input.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), None))
    return model
