"""Nodes that onnxruntime loads, and that fail at every size. One in a branch that is never taken does no harm."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

from shapeinf.loading.demands import chosen_from, demand
from shapeinf.loading.problem import CAST_AROUND, DROP_THE_INPUT, Problem, no_kernel, no_kernel_on
from shapeinf.sites import Site

when_run = partial(demand, at_run=True)

_POOLS = ("AveragePool", "LpPool", "MaxPool", "GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool")
_MAX_POOLED_AXES = 3
_UNWRITTEN_REDUCTIONS = {
    ("ScatterElements", "float16"): ("add", "mul"),
    ("ScatterND", "float16"): ("add", "mul", "max", "min"),
    **{(name, "bfloat16"): ("add", "mul", "max", "min") for name in ("ScatterElements", "ScatterND")},
    **{(name, "bool"): ("max", "min") for name in ("ScatterElements", "ScatterND")},
}
_OPERAND_RANGES: dict[str, tuple[int, str, Callable[[float], bool]]] = {
    "NonMaxSuppression": (3, "iou_threshold must be from 0 to 1", lambda value: 0 <= value <= 1),
    "Range": (2, "delta must not be 0", bool),
    "Slice": (4, "a step must not be 0", bool),
}


@when_run("Mod")
def _float_remainder(site: Site) -> Iterator[str]:
    if site.opset < 28 and "float" in (site.dtype() or "") and not site.attribute("fmod"):
        yield f"before opset 28, Mod on {site.dtype()} needs fmod 1"


@when_run("Gelu")
def _approximation(site: Site) -> Iterator[str]:
    return chosen_from(site, {"approximate": ("none", "tanh")})


@when_run("RandomNormal", "RandomNormalLike")
def _spread(site: Site) -> Iterator[str]:
    if site.attribute("scale") <= 0:
        yield f"onnxruntime crashes unless scale is above 0, and it is {site.attribute('scale'):g}"


@when_run("RandomUniform", "RandomUniformLike")
def _interval(site: Site) -> Iterator[str]:
    if site.attribute("low") > site.attribute("high"):
        yield "onnxruntime crashes if low is above high"


@when_run("Squeeze")
def _unnamed_axes(site: Site) -> Iterator[Problem]:
    if len(site.node.inputs) == 2 and site.body.is_omitted(site.input_name(1)):
        yield Problem(site.node, "onnxruntime fails on axes that are given as an empty name", DROP_THE_INPUT)


@when_run(*_OPERAND_RANGES)
def _operand_range(site: Site) -> Iterator[str]:
    position, message, is_allowed = _OPERAND_RANGES[site.operator]
    if not all(map(is_allowed, site.numbers(position) or ())):
        yield message


@when_run("GRU", "LSTM")
def _recurrence_in_float64(site: Site) -> Iterator[Problem]:
    if site.dtype() == "float64":
        yield no_kernel_on(site.operator, ["float64"], site.node)


@when_run("ScatterElements", "ScatterND")
def _reduction_type(site: Site) -> Iterator[Problem]:
    if site.dtype() == "float16" and _may_be_widened(site):
        return
    if (reduction := site.attribute("reduction")) in _UNWRITTEN_REDUCTIONS.get((site.operator, site.dtype() or ""), ()):
        key = f"reduction: {site.operator} {site.dtype()} {reduction}"
        yield no_kernel(
            key, f"{site.operator} on {site.dtype()} with the reduction '{reduction}'", CAST_AROUND, site.node
        )


def _may_be_widened(site: Site) -> bool:
    """onnxruntime runs a float16 node in float32 if it does so with all of its neighbours."""
    is_inner = any(map(site.producer, range(3))) and site.output_name() not in site.body.output_names
    return is_inner or site.body.owner is not None


@when_run("Resize")
def _cubic_integers(site: Site) -> Iterator[Problem]:
    is_resized = site.shape() is None or site.shape() != site.output_shape()
    is_plain_cubic = site.attribute("mode") == "cubic" and not site.attribute("antialias")
    if is_resized and is_plain_cubic and "int" in (site.dtype() or ""):
        yield no_kernel(f"cubic: {site.dtype()}", f"cubic Resize on {site.dtype()}", CAST_AROUND, site.node)


@when_run(*_POOLS)
def _pooled_axes(site: Site) -> Iterator[Problem]:
    if (count := len(site.shape() or ()) - 2) > _MAX_POOLED_AXES:
        yield no_kernel(
            f"axes: {site.operator} {count}",
            f"{site.operator} over {count} axes",
            f"pool over at most {_MAX_POOLED_AXES} at once",
            site.node,
        )


@when_run("com.microsoft::Attention")
def _rotary_attention(site: Site) -> Iterator[Problem]:
    if site.attribute("do_rotary") == 1:
        yield no_kernel(
            "rotary", f"{site.operator} with do_rotary", "use RotaryEmbedding and MultiHeadAttention", site.node
        )
