"""The rule on sizes that tracing turned into constants."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.frozen import FrozenConstant, held_constants, silent_constants, traced_size
from onnxfit.analysis.wording import counted, place
from onnxfit.findings import Finding, Fix, Severity
from onnxfit.rules.registry import rule
from onnxfit.rules.subject import Subject
from shapeinf.sites import Site

_MAX_OTHERS = 2
_UNPIN = "`onnxfit unpin`"


@rule("frozen-dynamic-dim", Severity.WARNING)
def frozen_dynamic_dim(subject: Subject) -> Iterator[Finding]:
    """A dim is declared dynamic, but tracing hard-coded its size.

    Tracing turns any size that passes through a Python int into a constant. In a Reshape's target shape, that usually
    makes every other size fail. In these places it is worse, because other sizes run and give wrong values:

    - Next to a -1, which then absorbs the dim, even if a later Reshape restores the shape, as in Swin's window merge.
    - In an output's batch, height or width. A Resize to a fixed size counts only if those are declared dynamic.
    - In the kernel of an adaptive pool, where the exporter's metadata or a pooling pyramid shows that it was one.
    - In the stride of indices into a flattened tensor, which is how `as_strided` is exported.
    - In the feature map sizes by which deformable attention divides its offsets.
    - In a Python loop over the batch, which tracing unrolls for the example's samples. The other samples are lost.

    The rule cannot find every case: a Python `if` on a size, or padding computed from one, leaves no mark in the file.

    Keep sizes symbolic in the PyTorch code (`x.shape[0]`, not `int(x.shape[0])` or `len(x)`), trace with a batch above
    1, and export again. If you have only the file, `onnxfit unpin` makes the dim dynamic, and so does `lint --fix
    --unsafe-fixes`. If the size really is fixed, declare that with `onnxfit pin`.
    """
    return frozen_findings(subject.analysis, silent_constants(subject.analysis))


def frozen_findings(analysis: Analysis, silent: Iterable[FrozenConstant]) -> Iterator[Finding]:
    """One finding for each frozen dim."""
    yield from map(_held_finding, held_constants(analysis))
    by_dim: dict[str, list[FrozenConstant]] = {}
    for frozen in silent:
        by_dim.setdefault(frozen.dim.name, []).append(frozen)
    yield from map(_silent_finding, by_dim.values())


def _statement(frozen: FrozenConstant) -> str:
    return f"{frozen.dim.name} is declared dynamic, but {frozen.effect}"


def _held_finding(frozen: FrozenConstant) -> Finding:
    cause = f", because of the {frozen.value} in {place(frozen.origin)}" if frozen.origin else ""
    advice = f"tracing hard-codes any size that becomes a Python int; keep it symbolic, or try {_UNPIN}"
    key = f"{frozen.dim.name} == {frozen.held_at}"
    finding = frozen_dynamic_dim.finding(frozen.site.node, _statement(frozen) + cause, advice, key=key, fix=Fix.UNSAFE)
    return replace(finding, dim=frozen.dim.name)


def _silent_finding(constants: Sequence[FrozenConstant]) -> Finding:
    by_site: dict[Site, FrozenConstant] = {}
    for frozen in constants:
        by_site.setdefault(frozen.site, frozen)
    first, *others = by_site.values()
    details = [f"the {first.value} comes from {_store(first)}"]
    details += [
        f"also node {frozen.site.node}, by the {frozen.value} in {_store(frozen)}" for frozen in others[:_MAX_OTHERS]
    ]
    if len(others) > _MAX_OTHERS:
        details.append(f"and {counted(len(others) - _MAX_OTHERS, 'more node')}")
    if all(frozen.stands_for is None for frozen in constants):
        details.append("the file does not show the traced size; if you know it, `onnxfit pin` the model to it")
    remedy, can_unpin = "keep the size symbolic, and export again", any(map(traced_size, constants))
    if first.operand == "kernel_shape":
        remedy, can_unpin = "export one model for each size, or compute the windows from the shape", False
    elif any(frozen.is_trip_count for frozen in constants):
        remedy, can_unpin = "replace the loop with operations on the whole batch, or `onnxfit pin` the batch", False
    advice = f"other sizes can silently give wrong values; {remedy}" + f", or try {_UNPIN}" * can_unpin
    finding = frozen_dynamic_dim.finding(first.site.node, _statement(first), advice, details, key=first.dim.name)
    return replace(finding, fix=Fix.UNSAFE if can_unpin else None, dim=first.dim.name)


def _store(frozen: FrozenConstant) -> str:
    if frozen.is_trip_count:
        return "a loop over the batch that tracing unrolled, or an index such as x[0]"
    return place(frozen.origin) if frozen.origin else f"its {frozen.operand}"
