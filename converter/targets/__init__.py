"""The runtimes that a graph can be written for. Each is a list of limitations."""

from __future__ import annotations

import copyreg
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from converter.errors import InvalidCallError
from converter.target import Target
from converter.targets import cuda, openvino, tensorrt, webgpu

_RUNTIMES: dict[str, Callable[[str], Target | None]] = {
    "onnxruntime": lambda name: Target() if name == "onnxruntime" else None,
    "cuda": {"cuda": cuda.TARGET}.get,
    "webgpu": {"webgpu": webgpu.TARGET}.get,
    "openvino": {"openvino": openvino.TARGET}.get,
    "tensorrt, tensorrt-X.Y, tensorrt-rtx, tensorrt-rtx-X.Y": tensorrt.named,
}
"""By their names as users are shown them. Each gives None for another's name."""
TARGET_NAMES = ", ".join(_RUNTIMES)
PROVIDERS = {"cuda": "cuda", "tensorrt": "tensorrt-10", "webgpu": "webgpu"}
"""The target of each GPU that `--device` takes. onnxruntime-gpu can load TensorRT 10 only."""


@cache
def target_named(text: str) -> Target:
    name = str(text).strip().lower()
    if target := next(filter(None, (named(name) for named in _RUNTIMES.values())), None):
        return target
    raise InvalidCallError(f"{text!r} is not a target; choose from {TARGET_NAMES}")


def provider_of(device: str, target: Target | None = None) -> Target:
    """What onnxruntime runs nodes on. `target` can narrow TensorRT's releases."""
    provider = target if target and target.runtime == device else target_named(PROVIDERS[device])
    return replace(provider, fallback=provider.fallback or cuda.TARGET)


# Its rows hold functions, and lint's workers are sent their target.
copyreg.pickle(Target, lambda target: (target_named, (target.name,)))
