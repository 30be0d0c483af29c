"""Compute equal things once, and leave out the nodes that change nothing."""

from __future__ import annotations

from collections.abc import Hashable

from converter.graph.editor import CountedChange, Editor
from converter.passes.guard_shapes import is_guard
from shapeinf.inference import Inference
from shapeinf.limits import MAX_FOLDED_ELEMENTS
from shapeinf.sites import Body, Site

_EQUAL = CountedChange("node", "removed", "duplicates of earlier nodes")
_IDLE = CountedChange("node", "removed", "no-ops, whose output equals their input")
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")


def merge_equal(editor: Editor) -> None:
    for body in editor.inference.graph.walk():
        same = _merge_constants(editor, body)
        first: dict[Hashable, Site] = {}
        for site in body.sites:
            node = site.node
            if site.domain or site.bodies or site.op_type == "Constant" or site.op_type.startswith(_RANDOM):
                continue
            inputs = [same.get(name, name) for name in node.inputs]
            attributes = sorted(attribute.SerializeToString() for attribute in node.proto.attribute[:])
            twin = first.setdefault((site.op_type, *inputs, *attributes, *map(bool, node.outputs)), site)
            if any(name in body.output_names for name in node.outputs):
                continue
            if _is_idle(site, editor.inference):
                sources, why = inputs[:1], _IDLE
            elif twin is not site:
                sources, why = [same.get(name, name) for name in twin.node.outputs], _EQUAL
            else:
                continue
            same |= {old: new for old, new in zip(node.outputs, sources, strict=True) if old}
            editor.replace(site, [editor.value(body, name) for name in sources], why)


def _merge_constants(editor: Editor, body: Body) -> dict[str, str]:
    """The first name of each small constant, by its other names."""
    first: dict[Hashable, str] = {}
    same = {}
    for name in body.constant_names:
        tensor = body.tensor(name)
        is_small = tensor and tensor.known_shape is not None and tensor.shape.holds_at_most(MAX_FOLDED_ELEMENTS)
        if tensor and is_small and body.users(name) and (value := tensor.numbers) is not None and value.dtype != object:
            twin = first.setdefault((tensor.dtype, value.shape, value.tobytes()), name)
            if twin != name:
                same[name] = twin
                editor.redirect(body, name, editor.value(body, twin), None)
    return same


def _is_idle(site: Site, inference: Inference) -> bool:
    if site.op_type not in ("Cast", "CastLike", "Concat", "Expand", "Reshape", "Slice", "Transpose"):
        return site.op_type == "Identity"
    x, y = site.input(), site.output()
    if x is None or y is None or not inference.is_proved(site):
        return False
    keeps_shape = site.shape() is not None and site.shape() == site.output_shape()
    match site.op_type:
        case "Cast" | "CastLike":
            return bool(x.dtype) and x.dtype == y.dtype
        case "Reshape" | "Expand":
            return keeps_shape and not is_guard(site)
        case "Slice":
            return keeps_shape and (not site.input_name(4) or set(site.numbers(4) or [0]) == {1})
        case "Concat":
            return len(site.node.inputs) == 1
        case "Transpose":
            return site.attribute("perm") is not None and site.attribute("perm") == sorted(site.attribute("perm"))
    return False
