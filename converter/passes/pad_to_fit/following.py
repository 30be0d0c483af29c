"""Following the sides of the inputs through a graph, at the sizes of one probe."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Collection, Iterable, Iterator, MutableMapping
from itertools import zip_longest
from typing import TypeAlias

import numpy as np

from converter.passes.pad_to_fit.moves import Step, moved
from converter.passes.pad_to_fit.probe import Probe
from converter.passes.pad_to_fit.ratios import is_flat
from converter.passes.pad_to_fit.sources import PICKS, holds_indices, indexed_axes, is_data, operand
from converter.passes.pad_to_fit.tracks import CannotFollow, Lost, Side, Track, are_opposed, concatenated, joined
from shapeinf.axes import is_elementwise
from shapeinf.dataflow import Flow
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import Source, Symbol, sources_of, symbols_of
from shapeinf.graph.order import names_read
from shapeinf.sites import Body, Site, SiteError, sizes_of

Found: TypeAlias = list[Track | Lost]
"""Attention scores have two tracks along one side: the query's and the key's."""
_Values: TypeAlias = MutableMapping[str, Found]

_MOST_TRACKS = 6
_MOST_TRIPS = 12
_WIDEST_SHIFT = 0.25
"""Of a side. Operands that are shifted by less, as behind a causal convolution, count as aligned."""
_READ_NO_ELEMENTS = ("Shape", "Size", "RandomNormalLike", "RandomUniformLike", "EyeLike")


def follow(graph: Body, probe: Probe, dims: Collection[Symbol], inputs: Iterable[str]) -> dict[str, Found]:
    """What is found at the graph's outputs."""
    values: dict[str, Found] = {name: list(_at_input(graph, name, probe, dims)) for name in inputs}
    _walk(graph, probe, values)
    return {name: values.get(name, []) for name in graph.output_names}


def _at_input(graph: Body, name: str, probe: Probe, dims: Collection[Symbol]) -> Iterator[Track]:
    sizes = sizes_of(graph.tensor(name)) or ()
    for dim in dims:
        for occurrence, axis in enumerate(axis for axis, size in enumerate(sizes) if size == dim.expr):
            shape = probe.shape(graph, name)
            places = np.arange(shape[axis], dtype=np.float32).reshape([1] * axis + [-1] + [1] * (len(shape) - axis - 1))
            yield Track(Side(dim, occurrence, shape[axis]), places, shape)


def _walk(body: Body, probe: Probe, values: _Values) -> None:
    for site in body.sites:
        reads = names_read(site.node.proto) if site.bodies else site.node.inputs
        reaching = [found for name in reads for found in values.get(name, ())]
        if not reaching or site.op_type in _READ_NO_ELEMENTS:
            continue
        if (passed := _passed_on(site, values)) is not None:
            values[site.output_name()] = passed
            continue
        inner = _inside(site, probe, values) if site.is_function_call or site.operator == "If" else None
        if site.operator == "Loop":
            inner = _carried(site, probe, values, reaching)
        for output, name in enumerate(site.node.outputs):
            if name:
                values[name] = _at_output(Step(site, probe, output), values, reaching, inner)


def _passed_on(site: Site, values: _Values) -> Found | None:
    """Most nodes leave each element in its place, and are reached by one track along each side."""
    if not is_elementwise(site) or site.bodies or len(site.node.outputs) != 1:
        return None
    shape, shapes = site.output_shape(), {name: sizes_of(site.body.tensor(name)) for name in site.node.inputs if name}
    if shape is None or None in shapes.values():
        return None
    first, *others = filter(values.get, shapes)
    found = values[first]
    if any(values[name] is not found for name in others) or len({each.side for each in found}) < len(found):
        return None
    keeps_shape = all(shapes[name] == shape for name in (first, *others))
    return found if keeps_shape and all(isinstance(each, Track) for each in found) else None


def _inside(site: Site, probe: Probe, values: _Values) -> list[list[Found]]:
    """The outputs of a function, or of each branch that can be taken."""
    results = []
    for body in site.bodies.values():
        if substitute(body.guard, probe.sizes) is not False and not body.fails:
            passed = {own: values.get(name, []) for own, name in zip(body.input_names, site.node.inputs, strict=False)}
            inner = passed if site.is_function_call else ChainMap(passed, values)
            _walk(body, probe, inner)
            results.append([inner.get(name, []) for name in body.output_names])
    return results


def _carried(site: Site, probe: Probe, values: _Values, reaching: Found) -> list[list[Found]] | None:
    """What a Loop's variables hold after any number of trips. None for one that may step along a side."""
    (body,), state = site.bodies.values(), [values.get(name, []) for name in site.node.inputs[2:]]
    if any(found.side.dim in symbols_of(body.trips) for found in reaching):
        return None
    for _ in range(_MOST_TRIPS):
        inner = ChainMap(dict(zip(body.input_names[2:], state, strict=False)), values)
        _walk(body, probe, inner)
        outputs = enumerate(zip(state, body.output_names[1:], strict=False))
        try:
            after = [_merged(Step(site, probe, at), [*old, *inner.get(name, [])]) for at, (old, name) in outputs]
        except CannotFollow:
            return None
        if list(map(len, after)) == list(map(len, state)):
            return [after + [[]] * (len(site.node.outputs) - len(after))]
        state = after
    return None


def _at_output(step: Step, values: _Values, reaching: Found, inner: list[list[Found]] | None) -> Found:
    site, reason = step.site, ""
    found: Found = [lost for lost in reaching if isinstance(lost, Lost)]
    try:
        if inner is not None:
            found = _merged(step, list(_leaving(step, [each for outputs in inner for each in outputs[step.output]])))
        else:
            found = _merged(step, [*found, *_through(step, values)])
        is_branch = inner is not None and site.operator != "Loop"
        may_end = is_branch or site.op_type.startswith(("Reduce", "Global", "Arg")) or _is_warp(site)
    except (CannotFollow, SiteError) as error:
        reason, may_end = str(error), False
    if not may_end:
        sides = {each.side for each in found}
        ended = dict.fromkeys(each.side for each in reaching if not _goes_on(each.side, sides, step))
        found += [
            Lost(side, site, reason or f"the padding of {side.dim.name} cannot be followed through it")
            for side in ended
        ]
    sizes = site.output_shape(step.output)
    dims = None if sizes is None else {dim for size in sizes for dim in symbols_of(size)}
    return [
        each for each in found if isinstance(each, Track) or each.is_lasting or dims is None or each.side.dim in dims
    ]


def _goes_on(side: Side, sides: Collection[Side], step: Step) -> bool:
    """A mask of pairs has one dim twice. Where an output has it once, either side will do."""
    if side in sides:
        return True
    sizes = [size for size in step.site.output_shape(step.output) or () if side.dim in symbols_of(size)]
    return len(sizes) == 1 and not is_flat(sizes[0]) and any(other.dim is side.dim for other in sides)


def _leaving(step: Step, found: Found) -> Iterator[Track | Lost]:
    """Where the data chooses between lengths nothing can be cropped, so each branch must keep the padding last."""
    follows_inputs = all(sources_of(size) <= {Source.INPUT} for size in step.site.output_shape(step.output) or ())
    for each in found:
        if follows_inputs or isinstance(each, Lost):
            yield each
        elif not all(map(each.is_in_order, each.axes)):
            yield Lost(each.side, step.site, f"a branch puts the padding of {each.side.dim.name} first", True)


def _is_warp(site: Site) -> bool:
    """A GridSample's output lies as its grid does, which `coordinates` judges unless it is arithmetic on sizes."""
    if site.op_type != "GridSample":
        return False
    return is_data(grid := operand(site, 1)) or bool(grid.maker and grid.maker.op_type == "AffineGrid")


def _through(step: Step, values: _Values) -> Iterator[Track | Lost]:
    site = step.site
    operands = [[each for each in values.get(name, ()) if isinstance(each, Track)] for name in site.node.inputs]
    if site.bodies:
        raise CannotFollow("the padding is not followed through its body")
    if site.op_type == "Concat":
        yield from _concatenated(step, operands)
        return
    takes_places = site.op_type in ("GridSample", "RoiAlign") or (site.op_type in PICKS and is_data(operand(site, 1)))
    if takes_places or holds_indices(Flow(site.body, site.output_name(step.output))):
        yield from _out_of_order(step, operands[0])
    if step.output and site.attribute("direction") in ("forward", "bidirectional") and not site.input_name(4):
        steps = site.attribute("layout", 0)
        for side in (track.side for track in operands[0] if track.viewed(step.before()).mixed([steps]) is None):
            yield Lost(side, site, f"its last state is the one after the padding of {side.dim.name}", True)
    for position, tracks in enumerate(operands):
        for track in tracks:
            if (result := moved(step, position, track)) and not np.isnan(result.places).all():
                yield result


def _out_of_order(step: Step, tracks: list[Track]) -> Iterator[Lost]:
    """An index or a coordinate counts from the start of an axis, so the padding must lie at its end."""
    site, axes = step.site, indexed_axes(step.site)
    for track in (track.viewed(step.before()) for track in tracks):
        if not all(map(track.is_in_order, track.axes.intersection(axes))):
            yield Lost(track.side, site, f"it counts places along {track.side.dim.name} from the padded end", True)


def _concatenated(step: Step, operands: list[list[Track]]) -> Iterator[Track]:
    shapes = [step.before(position) for position in range(len(operands))]
    for side in dict.fromkeys(track.side for tracks in operands for track in tracks):
        pairs = zip(operands, shapes, strict=True)
        for parts in zip_longest(*([t.viewed(shape) for t in tracks if t.side == side] for tracks, shape in pairs)):
            yield concatenated(parts, shapes, step.axis)


def _merged(step: Step, found: Found) -> Found:
    """With one track in place of those that agree, and one reason for each side."""
    lost = {(each.side, each.is_lasting): each for each in reversed(found) if isinstance(each, Lost)}
    tracks: list[Track] = []
    for track in (each for each in found if isinstance(each, Track)):
        side, name = track.side, track.side.dim.name
        for place, other in enumerate(tracks):
            if other.side != side:
                continue
            if other.places is track.places and other.shape == track.shape:
                break
            pair = other.viewed(step.after), track.viewed(step.after)
            if both := joined(*pair, _WIDEST_SHIFT * side.length):
                tracks[place] = both
                break
            if are_opposed(*pair):
                lost[side, True] = Lost(side, step.site, f"it joins values that run opposite ways along {name}", True)
        else:
            if sum(other.side == side for other in tracks) < _MOST_TRACKS:
                tracks.append(track)
            else:
                lost[side, False] = Lost(side, step.site, f"it joins values from many places along {name}")
    return [*lost.values(), *tracks]
