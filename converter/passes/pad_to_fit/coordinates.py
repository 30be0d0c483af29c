"""Coordinates that are relative to the image. They refer to the fed size, and the model sees the padded one."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from shapeinf.axes import REGROUPING
from shapeinf.dims import reals
from shapeinf.dims.expr import Expr, Size, Symbol, symbols_of
from shapeinf.dims.forms import Real
from shapeinf.sites import Body, Site
from shapeinf.values import dtype_name, formula_of

KEEP = "keep"
FORMATS = {"xyxy": "xyxy", "cxcywh": "xyxy", "xywh": "xyxy", "yxyx": "yxyx", "xy": "xy", "yx": "yx", KEEP: ""}
"""The side of the image along which each column measures."""

_PICKS = ("Slice", "Split", "Gather", "GatherElements", "GatherND")
_LAYOUT = (*REGROUPING, *_PICKS, "Identity", "Cast", "Transpose", "Expand", "Tile", "Concat")
_ARITHMETIC = (*_LAYOUT, "Add", "Sub", "Mul", "Div", "Neg", "Clip", "Min", "Max")
_WEIGHTED = (*_ARITHMETIC, "Mod", "Floor", "Where", "ReduceSum", "ReduceMin", "ReduceMax", "ReduceMean", "MatMul")
_GIVE_POSITIONS = ("ArgMax", "ArgMin", "NonZero", "TopK", "Range")
_NAME_OF_POINTS = re.compile(r"point|landmark|kpt|coord", re.IGNORECASE)
_NAME_OF_FRACTIONS = re.compile(r"(norm|rel).*(box|point|coord)|(box|point|coord).*(norm|rel)", re.IGNORECASE)


class _Plan(Protocol):
    """What is known of the padding before any coordinates are looked at."""

    @property
    def graph(self) -> Body: ...
    @property
    def pads(self) -> Mapping[str, Mapping[int, Symbol]]: ...
    @property
    def reach(self) -> Collection[str]: ...
    def shape(self, name: str) -> tuple[Size, ...]: ...
    def is_padded(self, formula: object) -> bool: ...
    def when_padded(self, size: Size) -> Size: ...
    def matching_length(self, size: Size) -> Size | None: ...


class SideLength(NamedTuple):
    """The length of a side."""

    fed: Size
    padded: Size


@dataclass
class Coordinates:
    grids: dict[Site, list[SideLength]] = field(default_factory=dict)
    """GridSamples whose grid refers to the fed size, with the extents of x, y and z."""
    thetas: dict[Site, list[SideLength]] = field(default_factory=dict)
    """The AffineGrids that make such grids."""
    lengths: dict[tuple[Site, int], list[Any]] = field(default_factory=dict)
    """Operands that turn positions into fractions or back, as formulas of the fed sizes."""
    columns: dict[str, list[SideLength]] = field(default_factory=dict)
    """The inputs and outputs that the user says are relative, with the extent of each column."""
    problems: list[tuple[str, str]] = field(default_factory=list)

    @property
    def sites(self) -> set[Site]:
        return {*self.grids, *self.thetas, *(site for site, _ in self.lengths)}


def coordinates(plan: _Plan, formats: Mapping[str, str]) -> Coordinates:
    found = Coordinates()
    if not plan.pads:
        return found
    graph = plan.graph
    asked = [name for name in graph.output_names if name not in formats]
    returned = set(_upstream(graph, asked, lambda site: site.op_type in _WEIGHTED))
    for site in graph.sites:
        if site.op_type == "GridSample":
            _read_grid(plan, site, formats, found)
        elif site.op_type in ("Div", "Mul"):
            _read_scaling(plan, site, returned, formats, found)
    for name in asked:
        if why := _doubt(plan, name, found):
            found.problems.append((f"output {name}", why))
    for name, form in formats.items():
        if form != KEEP:
            found.columns[name] = _columns(plan, name, FORMATS[form])
    return found


def _upstream(graph: Body, names: Collection[str], passes: Callable[[Site], bool]) -> Iterator[str]:
    """These values, and those whose numbers they are made of by nodes that pass."""
    pending, seen = list(names), set(names)
    while pending:
        yield (name := pending.pop())
        if (site := graph.producer(name)) and passes(site):
            has_one_operand = site.op_type != "Concat" and site.op_type.startswith((*_LAYOUT, "Reduce", "Resize"))
            reads = [read for read in site.node.inputs[: 1 if has_one_operand else None] if read and read not in seen]
            pending += reads
            seen.update(reads)


def _sources(graph: Body, name: str, passes: Callable[[Site], bool]) -> list[str]:
    """Where the walk upstream ends, constants aside."""
    values = _upstream(graph, [name], passes)
    ends = [(value, site) for value in values if not (site := graph.producer(value)) or not passes(site)]
    return [value for value, site in ends if (site.op_type != "Constant" if site else value in graph.input_names)]


def _padded_lengths(plan: _Plan, site: Site, position: int) -> list[Any]:
    """The elements of an operand that is computed from padded lengths alone."""
    tensor = site.input(position)
    elements = [formula_of(each) for each in tensor.symbolic_elements] if tensor and not tensor.from_data else []
    return elements if None not in elements and any(map(plan.is_padded, elements)) else []


def _read_grid(plan: _Plan, site: Site, formats: Collection[str], found: Coordinates) -> None:
    graph, sides = plan.graph, (site.shape() or ())[:1:-1]
    if not any(map(plan.is_padded, sides)):
        return

    def passes(node: Site) -> bool:
        scales_pixels = node.op_type in ("Mul", "Div") and any(_padded_lengths(plan, node, at) for at in (0, 1))
        return node.op_type in (*_ARITHMETIC, "Resize", "MatMul") and not scales_pixels

    sources = _sources(graph, site.input_name(1), passes)
    affine = graph.producer(sources[0]) if len(sources) == 1 else None
    if affine and affine.op_type == "AffineGrid":
        sources = _sources(graph, affine.input_name(), passes)
    image = set(_upstream(graph, [site.input_name()], lambda _: True))
    fed = [name for name in sources if name in graph.input_names and name not in image]
    if any(name in formats for name in fed) or (sources and not fed):
        return
    extents, outer = _extents(plan, sides), _extents(plan, (site.output_shape() or ())[:1:-1])
    if fed == sources and extents and (affine is None or outer):
        found.grids[site] = extents
        found.thetas |= {affine: outer} if affine and outer else {}
        return
    why = "its grid may be relative to the fed size, and cannot be rescaled"
    advice = f"; if '{fed[0]}' needs no change, pass --coordinates {fed[0]}={KEEP}" if fed else ""
    found.problems.append((str(site.node), why + advice))


def _extents(plan: _Plan, sizes: tuple[Size, ...]) -> list[SideLength] | None:
    lengths = [(plan.matching_length(size) if plan.is_padded(size) else size, plan.when_padded(size)) for size in sizes]
    known = [SideLength(fed, padded) for fed, padded in lengths if fed is not None]
    return known if len(known) == len(sizes) else None


def _read_scaling(plan: _Plan, site: Site, returned: set[str], formats: Collection[str], found: Coordinates) -> None:
    """A position that is divided by a length and returned, or a fed fraction that is multiplied by one."""
    graph = plan.graph
    position = next((at for at in (1, 0) if _padded_lengths(plan, site, at)), None)
    if position is None or _padded_lengths(plan, site, 1 - position):
        return
    lengths, other = _padded_lengths(plan, site, position), site.input_name(1 - position)
    if site.op_type == "Div" or any(map(_is_reciprocal, lengths)):
        if site.output_name() not in returned or (site.op_type, position) == ("Div", 0):
            return
        makers = map(graph.producer, _sources(graph, other, lambda node: node.op_type in _WEIGHTED))
        if not any(maker and maker.op_type in _GIVE_POSITIONS for maker in makers) and not _holds_boxes(site):
            return
    else:
        sources = _sources(graph, other, lambda node: node.op_type in _ARITHMETIC)
        is_fed = all(name in graph.input_names and name not in (*plan.pads, *formats) for name in sources)
        if not sources or not is_fed or "float" not in (site.dtype() or ""):
            return
    at_fed = [_at_fed_sizes(plan, length) for length in lengths]
    if None in at_fed:
        found.problems.append((str(site.node), "it scales coordinates by a length that has no counterpart as fed"))
    else:
        found.lengths[site, position] = at_fed


def _holds_boxes(site: Site) -> bool:
    """Whether it divides each column by a side of its own, as in `boxes / [w, h, w, h]`."""
    return (site.shape(1) or ())[-1:] in ((2,), (4,))


def _is_reciprocal(length: object) -> bool:
    if not isinstance(length, Real):
        return False
    return (length.operation == "/" and bool(symbols_of(length.arguments[1]))) or any(
        map(_is_reciprocal, length.arguments)
    )


def _at_fed_sizes(plan: _Plan, length: Any) -> Any:
    if not plan.is_padded(length):
        return length
    if isinstance(length, Real):
        arguments = [_at_fed_sizes(plan, argument) for argument in length.arguments]
        return None if None in arguments else reals.compute(length.operation, length.bits, *arguments)
    if not isinstance(length, Expr):
        return None
    if (fed := plan.matching_length(length)) is not None:
        return fed
    fed = plan.matching_length(length - length.constant)
    return None if fed is None else fed + length.constant


def _doubt(plan: _Plan, name: str, found: Coordinates) -> str | None:
    """Why an output may refer to the padded size, where the graph does not settle it."""
    graph, shape, tensor = plan.graph, plan.shape(name), plan.graph.tensor(name)
    if tensor is None or name not in plan.reach:
        return None
    leave = f"--coordinates {name}={KEEP}"
    if not tensor.from_data and any(plan.is_padded(formula_of(each)) for each in tensor.symbolic_elements):
        return f"it holds a size, which would be the padded one; {leave} leaves it"
    values = _upstream(graph, [name], lambda site: site.op_type in _LAYOUT)
    for value, site in ((value, site) for value in values if (site := graph.producer(value))):
        if (site.op_type, value) == ("TopK", site.output_name(1)) or site.op_type in ("ArgMax", "ArgMin"):
            length = (site.shape() or (1,))[site.attribute("axis") if site.shape() else 0]
            if plan.is_padded(length) and len(symbols_of(length)) > 1:
                return f"it holds flat indices from {site.node}, which count each row's padding; {leave} leaves them"
    if len(shape) < 2 or "float" not in (dtype_name(tensor.dtype) or "") or any(map(plan.matching_length, shape[1:])):
        return None
    columns = (4, 5, 6) if len(shape) > 2 or "box" in name.lower() else (4,)
    if shape[-1] not in columns and not (shape[-1] in (2, 3) and _NAME_OF_POINTS.search(name)):
        return None
    sources = _sources(graph, name, lambda site: site.op_type in _ARITHMETIC)
    makers = [maker.op_type if (maker := graph.producer(source)) else "" for source in sources]
    are_fractions = makers and all(maker in ("Sigmoid", "HardSigmoid") for maker in makers)
    if are_fractions or (_NAME_OF_FRACTIONS.search(name) and not found.lengths):
        return (
            "it looks like coordinates relative to the image, which padding would shift. If so, give their format, "
            f"as in --coordinates {name}=cxcywh (or xyxy, xywh, yxyx, xy, yx), and they are rescaled. "
            f"If not, pass {leave}"
        )
    return None


def _columns(plan: _Plan, name: str, letters: str) -> list[SideLength]:
    count = plan.shape(name)[-1]
    shape = max(map(plan.shape, plan.pads), key=len)
    has_channels_last = len(shape) > 2 and isinstance(shape[-1], int) and shape[-1] <= 4
    y, x = (
        SideLength(size, plan.when_padded(size)) for size in (1, *(shape[:-1] if has_channels_last else shape))[-2:]
    )
    assert isinstance(count, int)
    return [*({"x": x, "y": y}[letter] for letter in letters), *[SideLength(1, 1)] * (count - len(letters))]
