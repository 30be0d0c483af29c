"""Results that are infinite or NaN only because of float16."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from converter.graph.editor import apply
from converter.passes.half.emulate import widen_half
from onnxfit.files import ModelFile
from onnxfit.running.comparing.differences import in_type
from onnxfit.running.feeds import named_arrays
from onnxfit.running.sessions import Session
from shapeinf.values import NumpyArray


def overflows(model: ModelFile, feeds: Mapping[str, NumpyArray], results: Mapping[str, Any]) -> dict[str, int]:
    """For each output that has some, the number of such elements."""
    lost = {name: ~np.isfinite(array) for name, array in named_arrays(results) if array.dtype.kind == "f"}
    if not any(mask.any() for mask in lost.values()):
        return {}
    wide = replace(model, proto=apply(model.proto, [widen_half], model.folder)[0])
    wide_feeds = {name: in_type(array, np.dtype(np.float32)) for name, array in feeds.items()}
    exact = dict(named_arrays(Session(wide, trust_names=False, optimise=False, rounds=False).run(wide_feeds)))
    counts = {name: _count(mask, exact.get(name)) for name, mask in lost.items()}
    return {name: count for name, count in counts.items() if count}


def _count(lost: NumpyArray, exact: NumpyArray | None) -> int:
    return int(np.count_nonzero(lost if exact is None or exact.shape != lost.shape else lost & np.isfinite(exact)))
