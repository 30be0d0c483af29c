"""What padding does to each output, in words."""

from __future__ import annotations

from collections.abc import Iterator

from converter.change import Change
from converter.passes.pad_to_fit.padded_sizes import never
from converter.passes.pad_to_fit.plan import Plan
from converter.passes.pad_to_fit.ratios import is_flat
from converter.passes.pad_to_fit.sources import is_data, operand
from shapeinf.axes import spanned_sizes
from shapeinf.dims.expr import Size, Source, sources_of
from shapeinf.dims.logic import less
from shapeinf.dims.printing import show
from shapeinf.graph.order import names_read
from shapeinf.sites import Site

_LONGEST_FORMULA = 160
_BOXES = (
    "if it holds boxes or points as fractions of the image, they are fractions of the padded one: "
    "--coordinates rescales them. Those in pixels need no change"
)


def output_changes(plan: Plan) -> Iterator[Change]:
    """One for each output that is cropped, or that padding reaches."""
    reached = _reach_of_padding(plan)
    for name in dict.fromkeys(plan.graph.output_names):
        shape, crops = plan.shape(name), {axis: crop.length for axis, crop in plan.crops.get(name, {}).items()}
        if not crops and not (name in reached and plan.graph.producer(name)):
            continue
        notes = list(dict.fromkeys(_axis_notes(plan, shape, crops)))
        notes += [
            f"axis {axis} is cropped at its start too, where the model puts padding"
            for axis, crop in plan.crops.get(name, {}).items()
            if crop.start != 0
        ]
        if name in plan.choices.kept:
            notes.append("as asked, it is otherwise left as the padded model gives it")
        if mixer := reached.get(name):
            notes.append(f"{mixer.node} mixes all positions, including the padding, so any value can change")
        is_map = any(plan.is_padded(size) and plan.matching_length(size) for size in shape)
        may_hold_boxes = not is_map and len(shape) > 1 and (shape[-1] in (4, 5, 6) or "box" in name.lower())
        if may_hold_boxes and name not in plan.choices.settled:
            notes.append(_BOXES)
        if crops:
            after = _shape_text(tuple(crops.get(axis, plan.when_padded(size)) for axis, size in enumerate(shape)))
            yield Change(None, f"output {name}", f"cropped to {after}", "to match the unpadded input", tuple(notes))
        else:
            reason = (
                "it never includes the padding" if is_map else "no axis is a plain multiple or fraction of a padded dim"
            )
            fallback = ("it is computed from the padded input",)
            yield Change(None, f"output {name}", "not cropped", reason, tuple(notes) or fallback)


def _axis_notes(plan: Plan, shape: tuple[Size, ...], crops: dict[int, Size]) -> Iterator[str]:
    for axis, size in enumerate(shape):
        if axis in crops:
            if not never(less(plan.when_padded(size), crops[axis])):
                yield f"axis {axis} stays shorter at sizes that the model itself rounds down"
        elif sources_of(size) - {Source.INPUT} and plan.pads:
            yield f"axis {axis} has a data-dependent length, and can include results from the padding"
        elif plan.is_padded(size) and not plan.matching_length(size):
            what = "flattens positions, such as anchors or patches, and includes" if is_flat(size) else "includes"
            length = _length_text(size)
            formula = f": its length is {length} at the padded size" * (len(length) <= _LONGEST_FORMULA)
            yield f"axis {axis} {what} the padding{formula}"


def _reach_of_padding(plan: Plan) -> dict[str, Site | None]:
    """The values that depend on a padded input, each with a node on the way that spreads the padding everywhere."""
    reached: dict[str, Site | None] = dict.fromkeys(plan.pads)
    is_flipped = False
    for site in plan.graph.sites:
        if sources := [reached[name] for name in names_read(site.node.proto) if name in reached]:
            inner = (inner for body in site.bodies.values() for inner in body.nested_sites())
            own = next((s for s in (site, *inner) if any(map(plan.is_padded, spanned_sizes(s)))), None)
            earlier = next(filter(None, sources), None)
            reached |= dict.fromkeys(site.node.outputs, None if site.op_type in ("Shape", "Size") else earlier or own)
            is_flipped |= site.op_type == "Slice" and is_data(operand(site, 0)) and min(site.numbers(4) or [1]) < 0
            if _only_looks_back(site) and not is_flipped:
                reached[site.output_name()] = earlier
    return reached


def _only_looks_back(site: Site) -> bool:
    return site.attribute("direction") == "forward" or (site.op_type == "CumSum" and not site.attribute("reverse"))


def _length_text(size: Size) -> str:
    return show(size) if sources_of(size) <= {Source.INPUT} else "?"


def _shape_text(shape: tuple[Size, ...]) -> str:
    return f"[{', '.join(map(_length_text, shape))}]"
