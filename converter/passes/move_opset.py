"""Write each node as the new opset needs it, and Upsample as Resize."""

from __future__ import annotations

from converter.change import change_at
from converter.graph.opset_range import OLDEST_OPSET
from converter.graph.opsets.moving import Move, moved
from converter.passes.convert_job import ConvertJob
from converter.passes.drop_invalid_branches import drop_if_invalid
from converter.sampling.declared import UpsampleMeaning
from converter.sampling.readers import reader_for
from shapeinf.sites import Site

_NO_PYTORCH_MODE = (
    "it computes what Upsample did, which no linear mode of PyTorch does; export again, or use --upsample-as"
)
_COORDINATES = {UpsampleMeaning.BILINEAR: b"half_pixel", UpsampleMeaning.ALIGN_CORNERS: b"align_corners"}


def is_old_linear(site: Site) -> bool:
    """Before opset 11 no node could say where PyTorch places its samples."""
    is_old = site.operator == "Upsample" or (site.operator == "Resize" and site.opset < OLDEST_OPSET)
    return is_old and site.attribute("mode", "nearest") != "nearest"


def move_opset(job: ConvertJob, site: Site) -> None:
    is_upsample = site.operator == "Upsample"
    must_move = job.changes_opset or (is_upsample and not job.is_skipped(site.node))
    if not must_move or site.domain or reader_for(site.node.proto):
        return
    if site.bodies:
        drop_if_invalid(job.editor, site)  # a new form of a node can show onnxruntime what the old one hid
        if job.editor.has_replaced(site):
            return
    nodes = moved(Move(site, job.opset, job.names_under(site)))
    if nodes is None:
        return
    after = ", ".join(node.op_type for node in nodes if node.op_type != "Constant") or "Constant"
    if (meaning := job.declared.upsample_as) and is_old_linear(site):
        for attribute in (attribute for node in nodes for attribute in node.attribute):
            if attribute.name == "coordinate_transformation_mode":
                attribute.s = _COORDINATES[meaning]
        reason = f"you declared it to be PyTorch's {meaning}"
        job.replace(site, nodes, change_at(site, site.op_type, after, reason, changes_values=True))
        return
    reason = "Upsample is deprecated" if is_upsample else f"opset {job.opset} writes it differently"
    notes = (_NO_PYTORCH_MODE,) if is_upsample and site.attribute("mode") != "nearest" else ()
    job.replace(site, nodes, change_at(site, site.op_type, after, reason, notes))
