"""Loop and Scan."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from onnx import GraphProto

from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Expr, Size, Source, Symbol, sort_key, sources_of, symbols_of
from shapeinf.dims.forms import Comparison, Junction, Truth
from shapeinf.dims.handle import DimensionHandle, derived
from shapeinf.dims.logic import all_of
from shapeinf.engine.context import Context
from shapeinf.engine.registry import shape_rule
from shapeinf.engine.state import Trail
from shapeinf.graph.order import names_read
from shapeinf.pairs import DimensionHandlePair, Requirement, Status
from shapeinf.rules.loop_state import LoopState
from shapeinf.rules.unrolling import SAME_SCAN_SHAPE, trip_by_trip, walk_body
from shapeinf.values import Shape, Tensor, Value, is_from_data

# Exporters write a while loop with the largest int as its trip count.
_ENDLESS = 2**31 - 1
_MAX_UNROLLED = 256


@shape_rule("Loop")
def loop(
    ctx: Context, limit: Tensor | None = None, condition: Tensor | None = None, *initial: Value, body: GraphProto
) -> list[Value]:
    ctx.expect(len(body.output) > len(initial), "its body must return a condition and each carried value")
    most = None if limit is None else ctx.maximum(ctx.scalar(limit), 0)
    most = None if most is None or (most.constant or 0) >= _ENDLESS else most
    starts = ctx.trail.facts.simplified(all_of([condition is None or ctx.truth(condition), most is None or most >= 1]))
    gap_count, state = len(ctx.trail.gaps), LoopState(ctx, initial)
    counter = DimensionHandle(state.iteration.expr)
    goes_on: Truth = True

    def walk(carried: list[Value], count: DimensionHandle | None) -> tuple[list[Value], Trail]:
        trail = ctx.trail.branch(starts, given=count is None or counter < count)
        return walk_body(ctx, body, counter, carried, trail), trail

    def step(carried: list[Value]) -> list[Value] | None:
        nonlocal goes_on
        (flag, *outputs), trail = walk(carried, most)
        if trail.failure or not isinstance(flag, Tensor):
            return None
        goes_on = ctx.truth(flag)
        return outputs[: len(initial)]

    state.settle(step)
    trips = ctx.choose(starts, _trip_count(ctx, state, substitute(goes_on, state.formulas), most), 0)
    outputs, trail = walk(state.at(counter.size), trips)
    _note_trips(ctx, trips.size, state.iteration)
    scanned = [_stacked(ctx, trail, each, state, trips) for each in outputs[1 + len(initial) :]]
    if ctx.decide(trips >= 1) is not True:
        # With no iteration, onnxruntime gives the shape [0] to a scan output whose rank it does not know beforehand.
        rankless, names = _rankless_values(body), (output.name for output in body.output[1 + len(initial) :])
        scanned = [
            Tensor(None, x.dtype) if name in rankless and len(x.known_shape or ()) != 1 else x
            for name, x in zip(names, scanned, strict=True)
        ]
    if starts is False:
        return [*initial, *scanned]
    trail.requirements = [
        new for each in trail.requirements for new in _in_every_iteration(ctx, each, state.iteration, trips)
    ]
    trail.failure = trail.failure or next((each for each in trail.requirements if each.status is Status.REFUTED), None)
    is_open = state.is_lost or not trips.is_known or trail.gaps or len(ctx.trail.gaps) > gap_count
    is_open = is_open or any(Source.UNKNOWN in sources_of(each.condition) for each in trail.requirements)
    if is_open and starts is True and (unrolled := trip_by_trip(ctx, body, most, initial)):
        del ctx.trail.gaps[gap_count:]
        trail, outputs = unrolled
        ctx.absorb(trail, True)
        ctx.trail.facts, ctx.trail.equal = trail.facts, trail.equal
        return outputs
    ctx.absorb(trail, starts)
    return [*initial] if trail.failure else [*state.at(trips.size), *scanned]


def _rankless_values(body: GraphProto) -> set[str]:
    """Those that follow from a carried value with no declared rank. onnx does not hand the initial shapes to a body."""
    declared = (*body.input, *body.value_info, *body.output)
    ranked = {value.name for value in declared if value.type.tensor_type.HasField("shape")}
    found = {value.name for value in body.input[2:]} - ranked
    for node in body.node:
        if node.op_type not in ("Shape", "Size") and not found.isdisjoint(names_read(node)):
            found |= set(node.output) - ranked
    return found


def _note_trips(ctx: Context, trips: Size, counter: Symbol | None = None) -> None:
    body = ctx.scope.children[ctx.node.index, "body"]
    body.trips, body.counter = trips, counter


def _trip_count(ctx: Context, state: LoopState, goes_on: Truth, most: DimensionHandle | None) -> DimensionHandle:
    """How often a loop that starts runs, where `goes_on` is its condition at the end of an iteration."""
    if most is not None and state.iteration not in symbols_of(goes_on) and not state.is_local(goes_on):
        return ctx.choose(goes_on, most, 1)
    if isinstance(goes_on, Comparison) and goes_on.operator == ">=" and not state.is_local(goes_on):
        at_first = substitute(goes_on.expr, {state.iteration: 0})
        fall = at_first - substitute(goes_on.expr, {state.iteration: 1})
        if isinstance(fall, int) and fall > 0 and goes_on.expr == at_first - state.iteration.expr * fall:
            count = ctx.maximum(DimensionHandle(at_first) // fall + 2, 1)
            return count if most is None else ctx.minimum(count, most)
    if goes_on is False:
        return DimensionHandle(1)
    if Source.UNKNOWN in sources_of(goes_on) or not (state.follows_data(goes_on) or is_from_data(most)):
        return ctx.unknown_dim()
    return ctx.data_dim(at_least=1, at_most=most, is_reached=True)


def _stacked(ctx: Context, trail: Trail, output: Value, state: LoopState, trips: DimensionHandle) -> Tensor:
    if not isinstance(output, Tensor) or output.known_shape is None:
        return Tensor(None)
    dims = [trips]
    for axis, dim in enumerate(output.shape):
        # What the body makes anew in each iteration may have been anything else in the first.
        earlier: dict[Symbol, Size] = {
            symbol: ctx.workspace.symbols.new(symbol.name, symbol.source, symbol.low, symbol.high).expr
            for symbol in sorted(symbols_of(dim.size), key=sort_key)
            if state.is_local(symbol) and trips.constant != 1
        }
        first = derived(substitute(dim.size, earlier | {state.iteration: 0}), dim)
        if first is not dim:
            pair = DimensionHandlePair(dim, first, axis=axis, node=ctx.node, reason=SAME_SCAN_SHAPE, guard=trail.guard)
            trail.requirements.append(replace(pair, claim=dim.equals(first)))
        # With no iteration, onnxruntime makes 0 of each dim that it does not know beforehand.
        if trips.constant == 0:
            dims.append(ctx.unknown_dim())
        else:
            dims.append(first if first.constant is not None else ctx.choose(trips >= 1, first, 0))
    stacked = Tensor(Shape(dims), output.dtype)
    stacked.from_data = output.from_data or None
    return stacked


def _in_every_iteration(
    ctx: Context, requirement: Requirement, iteration: Symbol, trips: DimensionHandle
) -> Iterator[Requirement]:
    """A requirement that mentions the counter, restated at the iterations that decide it."""
    condition = requirement.condition
    if iteration not in symbols_of(condition):
        yield requirement
        return
    indices = [DimensionHandle(0), ctx.minimum(1, trips - 1), trips - 1]
    if not _is_convex(substitute(condition, {iteration: iteration.expr + 1}), iteration):
        if trips.constant is not None and trips.constant <= _MAX_UNROLLED:
            indices = [DimensionHandle(index) for index in range(trips.constant)]
        else:
            ctx.leave_unchecked(f"{requirement.node.name} was checked only in the first and last iterations")
    for index in dict.fromkeys(each.size for each in indices):
        restated = _at_iteration(ctx, requirement, {iteration: index})
        yield restated
        if restated.status is Status.REFUTED:
            return


def _at_iteration(ctx: Context, requirement: Requirement, index: dict[Symbol, Size]) -> Requirement:
    guard, claim = substitute(requirement.guard, index), substitute(requirement.claim, index, ctx.trail.facts)
    restated = replace(requirement, guard=guard, claim=claim)
    if isinstance(restated, DimensionHandlePair):
        restated.first, restated.second = (
            derived(substitute(dim.size, index), dim) for dim in (restated.first, restated.second)
        )
    return restated


def _is_convex(truth: Truth, iteration: Symbol) -> bool:
    """Whether a condition that holds in two iterations must hold in those between."""
    if iteration not in symbols_of(truth):
        return True
    if isinstance(truth, Junction):
        varying = [part for part in truth.parts if iteration in part.symbols]
        return (truth.operator == "and" or len(varying) == 1) and all(_is_convex(part, iteration) for part in varying)
    return isinstance(truth, Comparison) and truth.operator != "!=" and _is_linear(truth.expr, iteration)


def _is_linear(expr: Expr, symbol: Symbol) -> bool:
    uses = ([atom for atom in factors if symbol in atom.symbols] for factors, _ in expr.terms)
    return all(atoms in ([], [symbol]) for atoms in uses)


@shape_rule("Scan", since=9)
def scan(
    ctx: Context,
    *inputs: Tensor,
    body: GraphProto,
    num_scan_inputs: int,
    scan_input_axes: list[int] | None = None,
    scan_output_axes: list[int] | None = None,
) -> list[Tensor]:
    ctx.expect(0 < num_scan_inputs <= len(inputs), f"it cannot scan {num_scan_inputs} of {len(inputs)} inputs")
    states, scanned = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    axes = [ctx.axis(axis, x.rank) for x, axis in zip(scanned, scan_input_axes or [0] * len(scanned), strict=True)]
    length = scanned[0].shape[axes[0]]
    for x, axis in zip(scanned, axes, strict=True):
        length = ctx.equal(length, x.shape[axis], "the scanned inputs must have the same length", axis=axis)
    ctx.at_most(1, length, "the scanned axis must not be empty")
    slices = [Tensor(x.shape.replace(axis), x.dtype) for x, axis in zip(scanned, axes, strict=True)]
    fed = [*(Tensor(each.shape, each.dtype) for each in states), *slices]
    for tensor, source in zip(fed, inputs, strict=True):
        tensor.from_data = source.from_data if tensor in slices else ctx.reads_data
    outputs = [
        each if isinstance(each, Tensor) else Tensor(None) for each in ctx.run_graph("body", body, fed, ctx.trail)
    ]
    _note_trips(ctx, length.size)
    results = []
    for before, after in zip(states, outputs, strict=False):
        shape = ctx.shape(after, before.rank, "a state")
        results.append(Tensor(ctx.same_shape(before.shape, shape, "a state must keep its shape"), before.dtype))
    rows = outputs[len(states) :]
    for row, axis in zip(rows, scan_output_axes or [0] * len(rows), strict=True):
        axis = ctx.axis(axis, row.rank + 1)
        results.append(Tensor(Shape([*row.shape[:axis], length, *row.shape[axis:]]), row.dtype))
    for result, output in zip(results, outputs, strict=True):
        result.from_data = output.from_data or None
    return results


@shape_rule("Scan")
def batched_scan(
    ctx: Context, lengths: Tensor | None = None, *inputs: Tensor, body: GraphProto, num_scan_inputs: int
) -> list[Tensor]:
    """At opset 8 each input and output has a batch axis first."""
    batch = inputs[0].shape[0]
    for each in (*inputs, *([] if lengths is None else [lengths])):
        batch = ctx.equal(batch, each.shape[0], "the inputs must have the same batch size", axis=0)
    unbatched = [Tensor(each.shape.replace(0), each.dtype) for each in inputs]
    for tensor, source in zip(unbatched, inputs, strict=True):
        tensor.from_data = source.from_data
    outputs = scan(ctx, *unbatched, body=body, num_scan_inputs=num_scan_inputs)
    _note_trips(ctx, batch.size * unbatched[-1].shape[0].size)
    return [Tensor(Shape([batch, *each.shape]), each.dtype) for each in outputs]
