"""Finding the nodes that only a run shows to need float32."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Mapping

from onnx import TensorProto

from converter.passes.half.plan import HalfPlan
from converter.passes.half.weights import LARGEST
from onnxfit.editing.half.gauge import Gauge

_HEADROOM = 4
"""Other inputs will give larger values than those that were tried."""
_MOST_RUNS = 40


def near_overflow(plan: HalfPlan, gauge: Gauge) -> set[str]:
    """The values that come near float16's largest, and what is computed from them."""
    dataflow = plan.dataflow
    flows = {
        flow
        for site in plan.half_inputs
        for side in (dataflow.inputs, dataflow.outputs)
        for flow in side[site].values()
    }
    measured = {
        flow.name: flow
        for flow in flows - plan.stored.keys()
        if flow.body is dataflow.graph and flow.dtype == TensorProto.FLOAT
    }
    large = [measured[name] for name, size in gauge.largest(measured).items() if size > LARGEST / _HEADROOM]
    readers = (site for flow in large for site in dataflow.readers[flow] if site in plan.half_inputs)
    return {flow.name for flow in large} | {name for site in readers for name in site.node.outputs if name}


def at_fault(work: Mapping[str, float], is_right: Callable[[Collection[str]], bool]) -> set[str]:
    """Few nodes, which make the model right if they stay in float32. `work` has all nodes, in the order they run.

    It starts from all, and lets go of stretch after stretch, the costliest first. A stretch that spoils the result is
    halved. So the answer is right whenever the runs are used up.
    """
    names, kept, waiting = list(work), set(work), list[tuple[float, int, int]]()

    def split(start: int, stop: int) -> None:
        middle = (start + stop) // 2
        for part in ((start, middle), (middle, stop)) if stop - start > 1 else ():
            heapq.heappush(waiting, (-sum(work[name] for name in names[slice(*part)]), *part))

    split(0, len(names))
    spoilt, runs = {(0, len(names))}, 0
    while waiting and runs < _MOST_RUNS:
        _, start, stop = heapq.heappop(waiting)
        stretch = names[start:stop]
        # If the rest of a stretch that failed has been let go, this part fails too.
        is_known = any(
            low <= start and stop <= high and kept.isdisjoint(names[low:start] + names[stop:high])
            for low, high in spoilt
        )
        runs += not is_known
        if not is_known and is_right(kept.difference(stretch)):
            kept.difference_update(stretch)
        else:
            spoilt.add((start, stop))
            split(start, stop)
    return kept
