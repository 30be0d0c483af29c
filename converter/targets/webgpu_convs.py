"""The forms of an ungrouped 1D or 2D Conv that WebGPU gets wrong. A Pad cures each."""

from __future__ import annotations

from functools import partial

from converter.change import change_at
from converter.graph.builder import Array
from converter.target import Edit, Effect, Job, Limitation, Violation
from shapeinf.sites import Site

_PADS_AS_INPUT = 11


def _weight_shape(site: Site) -> tuple[int, ...]:
    """Empty for a Conv that another kernel takes."""
    weights = site.input(1)
    shape = weights.known_shape.static if weights and weights.known_shape is not None else None
    return shape if shape and len(shape) in (3, 4) and site.attributes.get("group", 1) == 1 else ()


def _is_run_as_product(site: Site) -> bool:
    """The provider looks only at the padding before each axis."""
    kernel = _weight_shape(site)[2:]
    is_pointwise = bool(kernel) and {*kernel, *site.attributes.get("strides", ())} == {1}
    return is_pointwise and not any(site.attributes.get("pads", ())[: len(kernel)])


def _loses_padding(site: Site) -> bool:
    return _is_run_as_product(site) and any(site.attributes.get("pads", ()))


def _misreads_channels(site: Site) -> bool:
    if not (shape := _weight_shape(site)) or _is_run_as_product(site):
        return False
    outputs, inputs, *_ = shape
    return inputs > 3 and inputs % 3 == 0 and inputs % 4 != 0 and outputs % 4 == 0


def _padded(site: Site, x: Array, at_ends: list[int]) -> Array:
    pads = [0] * len(at_ends) + at_ends
    if site.opset < _PADS_AS_INPUT:
        return x.builder.op("Pad", x, pads=pads)
    return x.builder.op("Pad", x, x.builder.vector(pads))


def _pad_first(violation: Violation, job: Job) -> None:
    """Channels are always added, as the optimiser would fold a Pad of the other axes back into the Conv."""
    site, attributes = violation.site, dict(violation.site.attributes)
    x, weights, *bias = (job.editor.input(site, place) for place, name in enumerate(site.node.inputs) if name)
    _, channels, *kernel = _weight_shape(site)
    added, nothing = [0, 4 - channels % 4], [0] * len(kernel)
    ends = attributes.pop("pads")[len(kernel) :] if _loses_padding(site) else nothing
    x, weights = _padded(site, x, [*added, *ends]), _padded(site, weights, [*added, *nothing])
    y = x.builder.op("Conv", x, weights, *bias, **attributes)
    job.editor.replace(site, [y], change_at(site, "Conv", "Pad, Pad, Conv", violation.reason))


def _fix(violation: Violation) -> Edit:
    return Edit(partial(_pad_first, violation))


CONV_LIMITATIONS = (
    Limitation(
        "conv-channels",
        Effect.MISREAD,
        lambda site: f"WebGPU gives wrong values for a Conv from {_weight_shape(site)[1]} channels to a multiple of 4",
        "pad its input and its weights with channels of zeros, to a multiple of 4",
        ("Conv",),
        _misreads_channels,
        _fix,
    ),
    Limitation(
        "conv-end-padding",
        Effect.MISREAD,
        "WebGPU gives wrong values for a Conv of size 1 that pads only the ends of its axes",
        "pad its input beforehand",
        ("Conv",),
        _loses_padding,
        _fix,
    ),
)
