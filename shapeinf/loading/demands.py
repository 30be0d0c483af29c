"""What onnxruntime's kernels demand of a node that fits its signature, and the kinds of demand that many share."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from onnx import TensorProto

from shapeinf.graph.nodes import attribute_value
from shapeinf.loading.problem import Problem, ProblemKind
from shapeinf.sites import Site

Demand: TypeAlias = Callable[[Site], Iterator[str | Problem]]
"""Says what is wrong with a node, if anything."""

_AT_LOAD: dict[str, list[Demand]] = defaultdict(list)
_AT_RUN: dict[str, list[Demand]] = defaultdict(list)


def demand(*operators: str, at_run: bool = False) -> Callable[[Demand], Demand]:
    def register(function: Demand) -> Demand:
        for operator in operators:
            (_AT_RUN if at_run else _AT_LOAD)[operator].append(function)
        return function

    return register


def unmet_demands(site: Site) -> list[Problem]:
    """Those of the first demand that fails, so that a demand may rely on the ones before it in its file."""
    at_run = () if site.body.guard is False else _AT_RUN.get(site.operator, ())
    for function in (*_AT_LOAD.get(site.operator, ()), *at_run):
        if faults := list(function(site)):
            problems = (
                Problem(site.node, fault, kind=ProblemKind.SETTING) if isinstance(fault, str) else fault
                for fault in faults
            )
            return [replace(problem, at_run=function in at_run) for problem in problems]
    return []


def microsoft(*op_types: str) -> tuple[str, ...]:
    return tuple(f"com.microsoft::{op_type}" for op_type in op_types)


def chosen_from(site: Site, choices: Mapping[str, Collection[Any]]) -> Iterator[str]:
    for name, attribute in site.attribute_protos.items():
        if name in choices and (value := attribute_value(attribute)) not in choices[name]:
            listed = ", ".join(map(repr, choices[name]))
            yield f"onnxruntime takes no {name} {value!r} for {site.operator}, only {listed}"


def entries(site: Site, prefix: str) -> int:
    """The length of a list that may go by several names, as `keys_floats` and `keys_tensor` do. 0 if there is none."""
    lists = (attribute_value(proto) for name, proto in site.attribute_protos.items() if name.startswith(prefix))
    return max((math.prod(held.dims) if isinstance(held, TensorProto) else len(held) for held in lists), default=0)
