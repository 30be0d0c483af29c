"""Replace the nodes that stand for a PyTorch call, or were exported wrongly from one, by its lowering."""

from __future__ import annotations

from converter.change import change_at
from converter.errors import UnreadableError
from converter.passes.convert_job import ConvertJob
from converter.sampling.calls import Call, Interpolate
from converter.sampling.labels import CALL_KEY
from converter.sampling.lowering import Lowered, lower
from converter.sampling.lowering.nearest import lean_ranges
from converter.sampling.readers import Reading, reader_for
from shapeinf.sites import Site

_UNREAD = Reading(None, "its inputs are not what this operator takes")


def lower_call(job: ConvertJob, site: Site) -> None:
    node = site.node
    reading = job.readings.get(node.address, _UNREAD if reader_for(node.proto) else None)
    if reading is None or job.is_skipped(node):
        return
    if (call := reading.call) is None:
        raise UnreadableError(reading.problem)
    lowered = lower(
        call, site.output_name(), job.opset, job.target, job.native, job.names_under(site), job.declared.ranges
    )
    is_right = bool(lowered.relied_on) and isinstance(call, Interpolate) and call.scale_factor is None
    if reading.is_expansion:
        reason = f"its {node.operator} was written for onnxruntime"
    elif not reading.mismatch:
        reason = f"{node.operator} is not standard ONNX"
    elif job.native and lowered.notes:
        job.editor.note(
            change_at(site, str(call), "kept", "no single node gives PyTorch's values", (reading.mismatch,))
        )
        return
    else:
        reason = "it is exact in the declared range" if is_right else f"it was exported wrongly: {reading.mismatch}"
        lowered.nodes[-1].metadata_props.add(key=CALL_KEY, value=str(call))
    notes = reading.notes + lowered.notes
    job.replace(
        site,
        lowered.nodes,
        change_at(
            site,
            str(call),
            lowered.summary + _on_ranges(job, call, lowered),
            reason,
            notes,
            changes_values=bool(reading.mismatch) and not is_right,
            call=call,
            relied_on=lowered.relied_on,
        ),
    )


def _on_ranges(job: ConvertJob, call: Call, lowered: Lowered) -> str:
    """The range that keeps a call one node, or the one that would."""
    ranges = job.declared.ranges
    if lowered.relied_on:
        return ", for " + " and ".join(
            f"{name} in {ranges[name][0]}..{ranges[name][-1]}" for name in sorted(lowered.relied_on)
        )
    if not isinstance(call, Interpolate) or lowered.summary == "Resize" or job.native:
        return ""
    limits = " and ".join(f"{name} <= {limit}" for name, limit in (lean_ranges(call, job.target, ranges) or {}).items())
    return limits and f"; one Resize would do if you declared {limits}, with Dim(max=...) or --dim"
