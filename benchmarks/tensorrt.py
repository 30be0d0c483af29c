"""Holds `lint`'s verdict on onnx's node cases against the parser and the builder of each installed TensorRT-RTX.

python -m benchmarks.tensorrt [--verbose]

The cases that do not build are then converted, built again, and compared with their source on onnxruntime.
.ci/tensorrt-rtx installs the releases. What they say of each model is kept beside them, so a second run is quick.
"""

from __future__ import annotations

import ctypes
import hashlib
import multiprocessing
import os
import sys
from collections import Counter
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx.backend.test.case.test_case import TestCase

import onnxfit
import shapeinf
from benchmarks.node_cases import as_array, node_cases
from converter.target import Effect
from converter.targets import target_named

INSTALLED = Path(__file__).parents[1] / "build" / "tensorrt-rtx"
Feeds = dict[str, Any]


class Builder:
    """One release, in a process of its own: it prints much, and can abort."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._verdicts = folder, folder / "verdicts"
        self._verdicts.mkdir(exist_ok=True)
        self._process = self._started()

    def _started(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _silence)

    def close(self) -> None:
        self._process.shutdown()

    def builds(self, model: onnx.ModelProto, feeds: Feeds) -> bool:
        data = model.SerializeToString()
        verdict = self._verdicts / hashlib.sha256(data).hexdigest()
        if not verdict.exists():
            try:
                verdict.write_text(str(self._process.submit(_builds, self._folder, data, feeds).result()))
            except BrokenExecutor:
                verdict.write_text("aborted")
                self.close()
                self._process = self._started()
        return verdict.read_text() == "True"


def _silence() -> None:
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)


@cache
def _load(folder: Path) -> tuple[Any, Any]:
    for library in ("libtensorrt_rtx", "libtensorrt_onnxparser_rtx"):
        ctypes.CDLL(str(min(folder.glob(f"*/{library}.so.*"))), ctypes.RTLD_GLOBAL)
    sys.path.append(str(folder))
    trt = __import__("tensorrt_rtx_bindings")
    return trt, trt.Builder(trt.Logger(trt.Logger.INTERNAL_ERROR))


def _builds(folder: Path, data: bytes, feeds: Feeds) -> bool:
    """The profile allows just the case's own shapes, and the values of its shape inputs."""
    trt, builder = _load(folder)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, builder.logger)
    if not parser.parse(data):
        return False
    config, profile = builder.create_builder_config(), builder.create_optimization_profile()
    config.num_compute_capabilities = 1
    config.set_compute_capability(trt.ComputeCapability.SM86, 0)
    for tensor in map(network.get_input, range(network.num_inputs)):
        if tensor.is_shape_tensor:
            profile.set_shape_input(tensor.name, *[feeds[tensor.name].ravel().astype(int).tolist()] * 3)
        elif -1 in tuple(tensor.shape):
            profile.set_shape(tensor.name, *[feeds[tensor.name].shape] * 3)
    config.add_optimization_profile(profile)
    return builder.build_serialized_network(network, config) is not None


def is_refused(model: onnx.ModelProto, target: str) -> bool:
    """Whether the rule `tensorrt-refused` reports an error."""
    found = (target_named(target).review(site) for site in shapeinf.infer(model).sites())
    return any(limitation.effect is Effect.REFUSED for limitations in found for limitation in limitations)


def outputs(model: onnx.ModelProto, feeds: Feeds) -> list[Any] | None:
    try:
        return list(onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds))
    except Exception:  # onnxruntime's errors have no base of their own
        return None


def after_converting(case: TestCase, feeds: Feeds, target: str, builder: Builder) -> str:
    try:
        conversion = onnxfit.convert(case.model, target=target)
    except onnxfit.ConversionError:
        return "say why not"
    if not builder.builds(conversion.model, feeds):
        return "say why not" if conversion.to_dict()["unresolved"] else "FAIL UNFORESEEN"
    if (wanted := outputs(case.model, feeds)) is None:
        return "build, with no reference"
    found = outputs(conversion.model, feeds)
    is_same = found is not None and all(map(_is_close, found, wanted))
    return "build and match" if is_same else "DIFFER"


def _is_close(found: Any, wanted: Any) -> bool:
    tolerance = 1e-2 if wanted.dtype == np.float16 else 1e-4
    if wanted.dtype.kind == "f":  # onnxruntime masks attention with the lowest float, and its definition with -inf
        found, wanted = (np.maximum(array, np.finfo(array.dtype).min) for array in (found, wanted))
    return found.shape == wanted.shape and np.allclose(found, wanted, tolerance, tolerance, equal_nan=True)


def judge(folder: Path, cases: list[TestCase]) -> None:
    target, builder = f"tensorrt-rtx-{folder.name}", Builder(folder)
    verdicts, converted = Counter[tuple[bool, bool]](), Counter[str]()
    for case in cases:
        names = (value.name for value in case.model.graph.input)
        feeds = dict(zip(names, map(as_array, case.data_sets[0][0]), strict=False))
        builds, refused = builder.builds(case.model, feeds), is_refused(case.model, target)
        verdicts[builds, refused] += 1
        outcome = "" if builds else after_converting(case, feeds, target, builder)
        converted[outcome] += 1
        if "--verbose" in sys.argv and (builds == refused or outcome.isupper()):
            print(f"  {case.name}: {'builds' if builds else 'fails'}, {'refused' if refused else 'passed'}; {outcome}")
    builder.close()
    built, failed = (verdicts[builds, True] + verdicts[builds, False] for builds in (True, False))
    print(f"{target}: lint agrees on {(verdicts[True, False] + verdicts[False, True]) / len(cases):.1%}")
    print(f"  it passes {verdicts[True, False]} of the {built} that build, and refuses {verdicts[False, True]}", end="")
    print(f" of the {failed} that do not")
    print("  converted, those:", "; ".join(f"{count} {kind}" for kind, count in converted.most_common() if kind))


def main() -> None:
    onnxruntime.set_default_logger_severity(4)
    cases = node_cases()
    print(f"{len(cases)} cases of onnx {onnx.__version__}")
    for folder in sorted(INSTALLED.iterdir(), reverse=True):
        judge(folder, cases)


if __name__ == "__main__":
    main()
