"""Give a Squeeze its axes. An engine has one rank for each tensor, so it cannot drop whichever axes are 1."""

from __future__ import annotations

from functools import partial

from onnx import GraphProto

from converter.change import change_at
from converter.graph.splicing import delete_named
from converter.target import Edit, Job, Ranges, Violation
from shapeinf.conditions.size_sets import SizeSet
from shapeinf.dims.expr import Source, Symbol, symbols_of
from shapeinf.dims.facts import Facts
from shapeinf.dims.logic import differ
from shapeinf.sites import Site

_NOW_STAYS = "a batch of 1 now keeps its axis, as every other batch does"
_UNARY = frozenset(
    """
    Abs Cast Clip Elu Erf Exp Gelu HardSigmoid HardSwish Identity LeakyRelu Log Neg Reciprocal Relu Sigmoid Softplus
    Sqrt Tanh
    """.split()  # noqa: SIM905
)
_BROADCASTING = frozenset({"Add", "Div", "Mul", "Pow", "Sub"})
_ANY_RANK = _UNARY | _BROADCASTING | {"MatMul", "Gemm"}
_BY_LAST_AXIS = ("LayerNormalization", "LogSoftmax", "Softmax")


def name_axes(violation: Violation) -> Edit | None:
    site = violation.site
    if (axes := _exact_axes(site)) is not None:
        return Edit(partial(_name_axes, violation, axes), _declare_output_ranks)
    if (axes := _axes_within(site, violation.ranges)) is not None:
        relied_on = frozenset(symbol.name for symbol in _symbols(site))
        return Edit(partial(_name_axes, violation, axes, relied_on=relied_on), _declare_output_ranks)
    if _can_keep_batch(site):
        make = partial(_name_axes, violation, _static_ones(site), notes=(_NOW_STAYS,))
        return Edit(make, _declare_output_ranks, unsafe=_choices(site, violation.target.name))
    return None


def _exact_axes(site: Site) -> list[int] | None:
    """The axes with which the model gives the same wherever it runs, if there are such."""
    shape, left, ones, dynamic = site.shape() or (), site.output_shape(), _static_ones(site), _dynamic_axes(site)
    if left is not None:  # the rest of the model leaves the dynamic axes no choice
        return {len(ones): ones, len(ones + dynamic): sorted(ones + dynamic)}.get(len(shape) - len(left))
    return ones if _rank_is_lost(site, len(shape) - len(ones) if dynamic == [0] else None) else None


def _can_keep_batch(site: Site) -> bool:
    """Whether an axis for a batch of 1 would only pass through to the outputs."""
    return _dynamic_axes(site) == [0] and site.body.owner is None and all(map(_takes_any_batch, site.downstream()))


def _static_ones(site: Site) -> list[int]:
    return [axis for axis, size in enumerate(site.shape() or ()) if size == 1]


def _dynamic_axes(site: Site) -> list[int]:
    return [axis for axis, size in enumerate(site.shape() or ()) if not isinstance(size, int)]


def _symbols(site: Site) -> set[Symbol]:
    return {symbol for size in site.shape() or () for symbol in symbols_of(size)}


def _rank_is_lost(site: Site, batched_rank: int | None) -> bool:
    """Whether no reader can tell an axis of length 1 from none. `batched_rank` is for a dynamic batch alone."""
    for step in (site, *filter(_is_unary, site.downstream(_is_unary))):
        name = step.output_name()
        if name in step.body.output_names:
            return False
        if not all(_is_unary(user) or _ignores_rank(user, name, batched_rank) for user in step.users()):
            return False
    return True


def _is_unary(site: Site) -> bool:
    return site.operator in _UNARY


def _ignores_rank(site: Site, name: str, batched_rank: int | None) -> bool:
    if site.operator == "Reshape":  # a 0 would copy a dim by its place
        return site.input_name(1) != name and bool(site.attribute("allowzero") or all(site.numbers(1) or [0]))
    if site.operator in _BROADCASTING and batched_rank is not None:
        return len(site.shape(int(site.input_name() == name)) or ()) >= batched_rank
    return site.operator == "Size"


def _axes_within(site: Site, ranges: Ranges) -> list[int] | None:
    """None unless the declared ranges say of each axis whether it is 1."""
    facts = Facts()
    for symbol in _symbols(site):
        if symbol.source is Source.INPUT and symbol.name in ranges:
            facts.assume(SizeSet.of_range(ranges[symbol.name]).truth(symbol))
    stays = [facts.simplified(differ(size, 1)) for size in site.shape() or ()]
    if not all(isinstance(truth, bool) for truth in stays):
        return None
    return [axis for axis, truth in enumerate(stays) if not truth]


def _choices(site: Site, target: str) -> str:
    batch = (site.shape() or ())[0]
    names = [symbol.name for symbol in _symbols(site) if symbol.source is Source.INPUT and symbol.expr == batch]
    name = names[0] if names else "its length"
    by_range = f"declare the sizes, as in --dim {name}=2..64 or --dim {name}=1" if names else "pin that length"
    return (
        f"it has no axes, so it drops axis 0 only when {name} is 1, and an engine has one rank for each tensor; "
        f"{by_range}, or let the axis always stay with `onnxfit lint --target {target} --fix --unsafe-fixes`"
    )


def _name_axes(
    violation: Violation,
    axes: list[int],
    job: Job,
    notes: tuple[str, ...] = (),
    relied_on: frozenset[str] = frozenset(),
) -> None:
    editor, site = job.editor, violation.site
    x, after, reason = editor.input(site), f"Squeeze of axes {axes}", violation.reason
    change = change_at(site, "Squeeze", after, reason, notes, relied_on=relied_on)
    editor.replace(site, [x.along("Squeeze", axes) if axes else x], change)
    if site.output_shape() is None and isinstance(site.body.proto, GraphProto):
        # The file declares the ranks of the size at which it was exported.
        behind = {name for later in (site, *site.downstream()) for name in later.node.outputs}
        delete_named(site.body.proto.value_info, behind)


def _takes_any_batch(site: Site) -> bool:
    return site.operator in _ANY_RANK or (site.operator in _BY_LAST_AXIS and site.attribute("axis") == -1)


def _declare_output_ranks(job: Job) -> None:
    editor, body = job.editor, job.editor.inference.graph
    for output in editor.model.graph.output:
        tensor, declared = body.tensor(output.name), body.declared_rank(output.name)
        if tensor and tensor.known_shape is not None and declared not in (None, tensor.rank):
            dims = output.type.tensor_type.shape.dim
            del dims[:]
            for dim in tensor.known_shape:
                dims.add(dim_value=dim.constant)
            editor.note(None)
