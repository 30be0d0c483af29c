"""The rule on sizes that tracing turned into constants."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.frozen import FrozenConstant, held_constants, silent_constants, traced_size
from onnxfit.analysis.wording import are, counted, joined, place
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
    """One finding for the dims that one node freezes, such as a height and a width."""
    held: dict[Site, list[FrozenConstant]] = {}
    for frozen in held_constants(analysis):
        held.setdefault(frozen.site, []).append(frozen)
    yield from map(_held_finding, held.values())
    by_dim: dict[str, list[FrozenConstant]] = {}
    for frozen in silent:
        by_dim.setdefault(frozen.dim.name, []).append(frozen)
    by_node: dict[tuple[Site, str], list[list[FrozenConstant]]] = {}
    for constants in sorted(by_dim.values(), key=lambda constants: constants[0].dim.index):
        by_node.setdefault((constants[0].site, _remedy(constants)), []).append(constants)
    yield from map(_silent_finding, by_node.values())


def _finding(keys: Mapping[FrozenConstant, str], effect: str, advice: str, details: Iterable[str] = ()) -> Finding:
    """Baselines list each dim on its own."""
    node, dims = next(iter(keys)).site.node, tuple(frozen.dim.name for frozen in keys)
    message, fix = f"{are(dims)} declared dynamic, but {effect}", Fix.UNSAFE if _UNPIN in advice else None
    finding = frozen_dynamic_dim.finding(node, message, advice, details, key=", ".join(keys.values()), fix=fix)
    return replace(finding, dims=dims, parts=tuple((node.operator, key, node.path) for key in keys.values()))


def _held_finding(constants: Sequence[FrozenConstant]) -> Finding:
    stores = _by_store(frozen for frozen in constants if frozen.origin)
    causes = [f"the {joined(values)} in {store}" for store, values in stores.items()]
    effect = f"must be {joined([str(frozen.held_at) for frozen in constants])}"
    effect += f", because of {joined(causes)}" if causes else ""
    advice = f"tracing hard-codes any size that becomes a Python int; keep it symbolic, or try {_UNPIN}"
    return _finding({frozen: f"{frozen.dim.name} == {frozen.held_at}" for frozen in constants}, effect, advice)


def _silent_finding(by_dim: Sequence[Sequence[FrozenConstant]]) -> Finding:
    firsts, constants = [of_dim[0] for of_dim in by_dim], [frozen for of_dim in by_dim for frozen in of_dim]
    by_site: dict[Site, FrozenConstant] = {}
    for frozen in constants:
        by_site.setdefault(frozen.site, frozen)
    _, *others = by_site.values()
    details = [
        f"the {joined(values)} {'come' if values[1:] else 'comes'} from {store}"
        for store, values in _by_store(firsts).items()
    ]
    details += [
        f"also node {frozen.site.node}, by the {frozen.value} in {_store(frozen)}" for frozen in others[:_MAX_OTHERS]
    ]
    if len(others) > _MAX_OTHERS:
        details.append(f"and {counted(len(others) - _MAX_OTHERS, 'more node')}")
    if any(all(frozen.stands_for is None for frozen in of_dim) for of_dim in by_dim):
        details.append("the file does not show the traced size; if you know it, `onnxfit pin` the model to it")
    effect, *further = dict.fromkeys(first.effect for first in firsts)
    opening = effect.partition("axis ")[0]
    effect += "".join(f", and {words.removeprefix(opening)}" for words in further)
    advice = f"other sizes can silently give wrong values; {_remedy(by_dim[0])}"
    return _finding({first: first.dim.name for first in firsts}, effect, advice, details)


def _remedy(constants: Sequence[FrozenConstant]) -> str:
    if constants[0].operand == "kernel_shape":
        return "export one model for each size, or compute the windows from the shape"
    if any(frozen.is_trip_count for frozen in constants):
        return "replace the loop with operations on the whole batch, or `onnxfit pin` the batch"
    return "keep the size symbolic, and export again" + f", or try {_UNPIN}" * any(map(traced_size, constants))


def _by_store(constants: Iterable[FrozenConstant]) -> dict[str, list[str]]:
    values: dict[str, list[str]] = {}
    for store, value in dict.fromkeys((_store(frozen), str(frozen.value)) for frozen in constants):
        values.setdefault(store, []).append(value)
    return values


def _store(frozen: FrozenConstant) -> str:
    if frozen.is_trip_count:
        return "a loop over the batch that tracing unrolled, or an index such as x[0]"
    return place(frozen.origin) if frozen.origin else f"its {frozen.operand}"
