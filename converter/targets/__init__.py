"""The runtimes that a graph can be written for. Each is a list of limitations."""

from __future__ import annotations

import copyreg
from dataclasses import replace
from functools import cache

from converter.errors import InvalidCallError
from converter.target import Target

TARGET_NAMES = "onnxruntime, cuda, webgpu, openvino, tensorrt, tensorrt-X.Y, tensorrt-rtx, tensorrt-rtx-X.Y"
PROVIDERS = {"cuda": "cuda", "tensorrt": "tensorrt-10", "webgpu": "webgpu"}
"""The target of each GPU that `--device` takes. onnxruntime-gpu can load TensorRT 10 only."""


@cache
def target_named(text: str, inexact: bool = False) -> Target:
    name = str(text).strip().lower()
    if name == "onnxruntime":
        return Target()
    from converter.targets import cuda, openvino, tensorrt, webgpu  # their fixes bring in most of the converter

    by_name = {"cuda": cuda.TARGET, "webgpu": webgpu.TARGET, "openvino": openvino.TARGET}
    if target := by_name.get(name) or tensorrt.named(name):
        return target.inexact() if inexact else target
    raise InvalidCallError(f"{text!r} is not a target; choose from {TARGET_NAMES}")


def provider_of(device: str, target: Target | None = None) -> Target:
    """What onnxruntime runs nodes on. `target` can narrow TensorRT's releases."""
    provider = target if target and target.runtime == device else target_named(PROVIDERS[device])
    return replace(provider, fallback=provider.fallback or target_named("cuda"))


# Its rows hold functions, and lint's workers are sent their target.
copyreg.pickle(Target, lambda target: (target_named, (target.name,)))
