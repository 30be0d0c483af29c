"""Moves onnx's own node cases to other opsets, and judges each result by running it.

python -m benchmarks.opsets [OPSET ...]
"""

from __future__ import annotations

import sys
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.case.test_case import TestCase
from onnx.reference import ReferenceEvaluator

import onnxfit
from benchmarks.node_cases import as_array, node_cases

_RANDOM = ("bernoulli", "training_dropout")
_NEWEST_ON_ONNXRUNTIME = 28


@dataclass(frozen=True)
class Case:
    name: str
    model: onnx.ModelProto
    feeds: dict[str, Any]
    expected: list[Any]


def cases() -> list[Case]:
    """Without the copies that are expanded already, those of other domains and those that draw random numbers."""
    return [
        _with_constant_axes(case)
        for case in node_cases()
        if "expanded" not in case.name
        and not any(word in case.name for word in _RANDOM)
        and not any(node.domain for node in case.model.graph.node)
    ]


def _with_constant_axes(case: TestCase) -> Case:
    """The cases feed axes at run time, where exporters store them."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    model.ir_version = max(model.ir_version, 4)
    given, expected = ([as_array(each) for each in arrays] for arrays in case.data_sets[0])
    feeds = dict(zip([each.name for each in model.graph.input], given, strict=True))
    for declared in [each for each in model.graph.input if each.name in ("axes", "axis")]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(feeds.pop(declared.name), declared.name))
        model.graph.input.remove(declared)
    return Case(case.name, model, feeds, expected)


def judge(case: Case, opset: int) -> str:
    """One of same, refused and not run (onnxruntime runs neither the case nor the result), or else a fault."""
    try:
        result = onnxfit.convert(case.model, opset=opset).model
    except onnxfit.ConversionError:
        return "refused"
    if not _is_valid(result) and _is_valid(case.model):
        return "fails the checker"
    outputs = _run(result, case.feeds)
    if outputs is not None and _same(outputs, case.expected):
        return "same"
    before = _run(case.model, case.feeds)
    if outputs is None:
        return "not run" if before is None or _needs_reference(case.model) else "no longer runs"
    return "same" if before is not None and _same(outputs, before) else "differs"


def _is_valid(model: onnx.ModelProto) -> bool:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return False
    return True


def _needs_reference(model: onnx.ModelProto) -> bool:
    return bool(model.opset_import[0].version > _NEWEST_ON_ONNXRUNTIME)


def _run(model: onnx.ModelProto, feeds: dict[str, Any]) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        if _needs_reference(model):
            with np.errstate(all="ignore"):
                return list(ReferenceEvaluator(model).run(None, feeds))
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return session.run(None, feeds)
    except Exception:  # onnxruntime's errors share no other base.
        return None


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, list):
        return len(first) == len(second) and all(map(_same, first, second))
    first, second = np.asarray(first), np.asarray(second)
    if first.shape != second.shape or "O" in (first.dtype.kind, second.dtype.kind):
        return np.array_equal(first, second)
    if first.dtype != second.dtype or first.dtype.kind != "f":
        return bool(first.dtype == second.dtype) and first.tobytes() == second.tobytes()
    slack = 1e-3 if first.itemsize > 2 else 1e-2
    scale = np.abs(second[np.isfinite(second)]).max(initial=0)
    return np.allclose(first, second, slack, slack / 100 * scale, equal_nan=True)


def main() -> None:
    onnxruntime.set_default_logger_severity(4)
    every = cases()
    print(f"{len(every)} cases")
    for opset in [int(each) for each in sys.argv[1:]] or [11, 13, 16, 18, onnx.defs.onnx_opset_version()]:
        verdicts = {case.name: judge(case, opset) for case in every}
        counts = Counter(verdicts.values()).most_common()
        print(f"opset {opset}:", ", ".join(f"{count} {verdict}" for verdict, count in counts))
        for name, verdict in verdicts.items():
            if verdict not in ("same", "refused", "not run"):
                print(f"  {name}: {verdict}")


if __name__ == "__main__":
    main()
