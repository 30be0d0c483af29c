"""Convolutions with negative pads, which nothing runs, and BatchNormalization in training mode, which little does."""

from __future__ import annotations

from converter.change import change_at
from converter.errors import ConversionError
from converter.graph.editor import Editor
from converter.graph.opsets.moving import rewritten
from converter.graph.opsets.operations import Operation, OpsetError, as_attributes
from converter.graph.opsets.rules.normalisation import batch_statistics
from converter.graph.opsets.writer import END, Rewrite, Rewritten, Writer
from shapeinf.sites import Site
from shapeinf.values import Tensor

CONVOLUTIONS = ("Conv", "ConvInteger", "QLinearConv")


def has_negative_pads(site: Site) -> bool:
    pads = site.attribute_protos.get("pads")
    is_explicit = site.attribute("auto_pad") in ("", "NOTSET")
    return site.operator in CONVOLUTIONS and is_explicit and pads is not None and min(pads.ints, default=0) < 0


def crop_before_convolutions(editor: Editor) -> None:
    for site in filter(has_negative_pads, editor.sites(*CONVOLUTIONS)):
        _rewrite(editor, site, _cropped, f"Slice, {site.op_type}", "its negative pads stand for a crop")


def _cropped(w: Writer, op: Operation) -> Rewritten:
    x, pads = op.input(0), op["pads"]
    count = len(pads) // 2
    crops = [
        (max(-before, 0), after if after < 0 else END, axis)
        for axis, (before, after) in enumerate(zip(pads[:count], pads[count:], strict=True), 2)
        if min(before, after) < 0
    ]
    bounds = dict(zip(("starts", "ends", "axes"), zip(*crops, strict=True), strict=True))
    (x,) = w.write(Operation("Slice", 9, [x], as_attributes(bounds), [Tensor(None, x.dtype)]))  # any opset can take it
    return op.with_inputs(x, *op.inputs[1:]).with_attributes(pads=[max(pad, 0) for pad in pads])


def use_batch_statistics(editor: Editor) -> None:
    reason = "it normalises by the batch, as a layer does in training mode or without running statistics"
    for site in editor.sites("BatchNormalization"):
        is_training = site.attribute("training_mode", any(site.node.outputs[1:]))
        if is_training and site.dtype() and site.shape() is not None and site.attribute("spatial", 1):
            _rewrite(editor, site, batch_statistics, "the mean and variance of its input", reason)


def _rewrite(editor: Editor, site: Site, write: Rewrite, after: str, reason: str) -> None:
    try:
        nodes = rewritten(site, write, editor.names(site.body).under(site.node.name))
    except OpsetError as error:
        raise ConversionError([(str(site.node), str(error))], at={site.node.address: str(error)}) from None
    editor.replace_by_nodes(site, nodes, change_at(site, site.op_type, after, reason))
