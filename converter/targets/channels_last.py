"""Resize with channels last, for the GPU providers whose kernels know only channels first."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from converter.change import change_at
from converter.graph.builder import Array
from converter.graph.editor import Editor
from converter.sampling.nodes import ResizeNode, StandardNode
from converter.target import Edit, Effect, Job, Limitation, Violation
from shapeinf.sites import Site

_TO_FIRST, _TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]


def channels_last(text: str | Callable[[Site], str]) -> Limitation:
    advice = "transpose its input to channels first, and its output back"
    return Limitation("channels-last", Effect.MISREAD, text, advice, ("Resize", "Upsample"), _is_channels_last, _fix)


def _is_channels_last(site: Site) -> bool:
    node = ResizeNode(site.node, site.body) if site.operator == "Upsample" else StandardNode.of(site)
    if not isinstance(node, ResizeNode) or node.attribute("mode") == "nearest" or len(node.shape() or ()) != 4:
        return False
    return any(axis.index == 1 for axis in node.changed_axes)


def _fix(violation: Violation) -> Edit | None:
    return Edit(partial(_put_channels_first, violation)) if violation.site.operator == "Resize" else None


def _put_channels_first(violation: Violation, job: Job) -> None:
    """onnxruntime moves a Transpose through a Resize only on the CPU, so on a GPU these two stay."""
    site, editor = violation.site, job.editor
    node, attributes = ResizeNode(site.node, site.body), site.attributes
    if "axes" in attributes:
        attributes["axes"] = [_TO_LAST[axis] for axis in attributes["axes"]]
    others = (_reordered(editor, node, position) for position in range(1, len(site.node.inputs)))
    x = editor.input(site).transpose(_TO_FIRST)
    y = x.builder.op("Resize", x, *others, **attributes).transpose(_TO_LAST)
    editor.replace(site, [y], change_at(site, "Resize", "Transpose, Resize, Transpose", violation.reason))


def _reordered(editor: Editor, node: ResizeNode, position: int) -> Array | None:
    """The roi, the scales or the sizes."""
    if node.input(position) is None:
        return None
    value, is_roi = editor.input(node, position), position == node.ROI and len(node.node.inputs) > 2
    is_unused = node.coordinates != "tf_crop_and_resize" if is_roi else position == node.SCALES and node.is_by_sizes
    if is_unused or node.is_empty(position) or "axes" in node.attributes:
        return value
    order = [*_TO_FIRST, *(axis + 4 for axis in _TO_FIRST)] if is_roi else _TO_FIRST
    numbers = node.numbers(position)
    return (value if numbers is None else value.builder.array(numbers, value.dtype)).take(order)
