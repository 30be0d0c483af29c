"""Coordinates that are relative to the image. They refer to the fed size, and the model sees the padded one."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from converter.passes.pad_to_fit.choices import FORMATS, Choices
from converter.passes.pad_to_fit.lengths import Lengths, padded_lengths
from converter.passes.pad_to_fit.padded_graph import PaddedGraph
from converter.passes.pad_to_fit.ratios import is_flat
from converter.passes.pad_to_fit.sources import ARITHMETIC, LAYOUT, among, is_data, is_fed, operand, sources, upstream
from shapeinf.dataflow import Flow
from shapeinf.dims.expr import Size, symbols_of
from shapeinf.positions import FLOATS
from shapeinf.sites import Site, sizes_of

_NAME_OF_POINTS = re.compile(r"point|landmark|kpt|coord", re.IGNORECASE)
_NAME_OF_FRACTIONS = re.compile(r"(norm|rel).*(box|point|coord)|(box|point|coord).*(norm|rel)", re.IGNORECASE)


class SideLength(NamedTuple):
    fed: Size
    padded: Size


@dataclass
class Coordinates:
    grids: dict[Site, list[SideLength]] = field(default_factory=dict)
    """GridSamples whose grid refers to the fed size, with the lengths along x, y and z."""
    thetas: dict[Site, list[SideLength]] = field(default_factory=dict)
    """The AffineGrids that make such grids."""
    lengths: dict[tuple[Site, int], list[Any]] = field(default_factory=dict)
    """Operands that stand for the fed size, as formulas of it."""
    columns: dict[str, list[SideLength]] = field(default_factory=dict)
    """The inputs and outputs that the user says are relative, with the side of each column."""
    problems: dict[Site, str] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    """Why an output may refer to the padded size."""

    @property
    def sites(self) -> set[Site]:
        return {*self.grids, *self.thetas, *(site for site, _ in self.lengths)}


def coordinates(model: PaddedGraph, choices: Choices) -> Coordinates:
    found, lengths = Coordinates(), Lengths(model, choices.settled)
    if not model.pads:
        return found
    for site, position, at_fed in lengths.standing_for_fed():
        if isinstance(at_fed, str):
            found.problems[site] = at_fed
        else:
            found.lengths[site, position] = at_fed
    for site in lengths.picks_by_fed_indices():
        found.problems[site] = "its indices are fed, and point into a flattened axis whose rows get padding"
    for site in model.dataflow.sites:
        if site.op_type == "GridSample" and (why := _read_grid(lengths, site, found)):
            found.problems[site] = why
        elif site.op_type in ("Resize", "Upsample") and _misaligns(model, site):
            found.problems[site] = (
                "it stretches one input to the size of another, and only one of the two has this padding"
            )
    found.doubts = {name: why for name in lengths.outputs if (why := _doubt(lengths, name, found))}
    found.columns = {name: _columns(model, name, FORMATS[form]) for name, form in choices.coordinates.items()}
    return found


def _read_grid(lengths: Lengths, site: Site, found: Coordinates) -> str | None:
    """Records a grid that can be rescaled, or says why one cannot be."""
    model = lengths.model
    sides, output_sides = (site.shape() or ())[:1:-1], (site.output_shape() or ())[:1:-1]
    if not any(map(model.is_padded, sides)):
        return None

    def passes(node: Site) -> bool:
        return node.op_type in (*ARITHMETIC, "Resize", "MatMul", "Einsum", "ReduceSum") and not lengths.scales(node)

    ends = sources(operand(site, 1), passes)
    affine = ends[0].maker if len(ends) == 1 and ends[0].maker and ends[0].maker.op_type == "AffineGrid" else None
    ends = sources(operand(affine, 0), passes) if affine else ends
    ends = [end for end in ends if is_data(end) or model.depends_on_padding(end)]
    image = set(upstream([operand(site, 0)], lambda _: True))
    fed = [end.name for end in ends if end not in image and (is_fed(end) or not model.depends_on_padding(end))]
    if any(name in lengths.settled for name in fed):
        return None
    if ends and not fed:
        computed = [end for end in ends if is_data(end) and not (end.maker and lengths.scales(end.maker))]
        is_local = any(model.is_padded(size) for end in computed for size in sizes_of(end.tensor) or ())
        is_global = computed and not is_local and any(map(model.is_padded, output_sides))
        return "it warps the padded image as a whole, so the real part can land anywhere" if is_global else None
    inner, outer = _side_lengths(model, sides), _side_lengths(model, output_sides)
    if len(fed) == len(ends) and inner and (affine is None or outer) and not site.body.owner:
        found.grids[site] = inner
        found.thetas |= {affine: outer} if affine and outer else {}
        return None
    return "its grid may be relative to the fed size, and cannot be rescaled"


def _side_lengths(model: PaddedGraph, sizes: tuple[Size, ...]) -> list[SideLength] | None:
    pairs = [
        (model.matching_length(size) if model.is_padded(size) else size, model.when_padded(size)) for size in sizes
    ]
    known = [SideLength(fed, padded) for fed, padded in pairs if fed is not None]
    return known if len(known) == len(sizes) else None


def _misaligns(model: PaddedGraph, site: Site) -> bool:
    """Whether a Resize lays data over a side that is padded differently. Fixed sizes are left to the tracks."""
    for old, new in zip(site.shape() or (), site.output_shape() or (), strict=False):
        dims = symbols_of(model.when_padded(new))
        is_shared = not dims.isdisjoint(symbols_of(model.when_padded(old)))
        if old == 1 or not dims or is_shared or not (model.is_padded(old) or model.is_padded(new)):
            continue
        inputs = filter(is_fed, upstream([operand(site, 0)], lambda _: True))
        is_pooled = any(dims & symbols_of(size) for flow in inputs for size in model.shape(flow.name))
        if is_data(operand(site, 0)) and not (isinstance(old, int) and is_pooled):
            return True
    return False


def _doubt(lengths: Lengths, name: str, found: Coordinates) -> str | None:
    model, output = lengths.model, lengths.outputs[name]
    if name not in model.reach:
        return None
    copied = list(upstream([output], among(*LAYOUT)))
    if any(padded_lengths(model, flow) for flow in copied):
        return "it holds a size, which would be the padded one"
    if site := lengths.flat_index_in(output):
        return f"it holds flat indices from {site.node}, which count each row's padding"
    shape = model.shape(name)
    is_map = any(model.matching_length(size) or (model.is_padded(size) and not is_flat(size)) for size in shape[1:])
    if len(shape) < 2 or output.dtype not in FLOATS or is_map:
        return None
    is_named = _NAME_OF_POINTS.search(name)
    columns = (2, 4, 5, 6) if len(shape) > 2 else (4, 5, 6) if "box" in name.lower() else (4,)
    if shape[-1] not in (*columns, *((2, 3) if is_named else ())):
        return None
    parts = [flow for flow in copied if flow == output or (sizes_of(flow.tensor) or ())[-1:] == (4,)]
    if any(map(_is_squashed, parts)) or (_NAME_OF_FRACTIONS.search(name) and not found.lengths):
        return (
            "it looks like coordinates relative to the image, which padding would shift. If so, give their format, as "
            f"in --coordinates {name}={'xy' if shape[-1] in (2, 3) else 'cxcywh'}, and they are rescaled"
        )
    return None


def _is_squashed(flow: Flow) -> bool:
    """Whether it is made of values in a fixed range, perhaps scaled by a size that the user feeds."""
    op_types = {end.maker.op_type for end in sources(flow, among(*ARITHMETIC)) if end.maker}
    return bool(op_types) and op_types <= {"Sigmoid", "HardSigmoid", "Tanh"}


def _columns(model: PaddedGraph, name: str, letters: str) -> list[SideLength]:
    count = model.shape(name)[-1]
    shape = max(map(model.shape, model.pads), key=len)
    has_channels_last = len(shape) > 2 and isinstance(shape[-1], int) and shape[-1] <= 4
    y, x = (
        SideLength(size, model.when_padded(size)) for size in (1, *(shape[:-1] if has_channels_last else shape))[-2:]
    )
    assert isinstance(count, int)
    return [*({"x": x, "y": y}[letter] for letter in letters), *[SideLength(1, 1)] * (count - len(letters))]
