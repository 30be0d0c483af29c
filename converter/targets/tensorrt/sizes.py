"""What TensorRT must know when it builds an engine: ranks, sizes, and the inputs that its parser reads."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from converter.passes.inline_branches import inline_branches
from converter.target import Edit, Effect, Violation
from converter.targets.rows import always, rewrite
from converter.targets.tensorrt.fixes.constants import STORED_INPUTS, is_stored, with_stored_inputs
from converter.targets.tensorrt.fixes.eye import compared_ranges
from converter.targets.tensorrt.fixes.name_squeezed_axes import name_axes
from converter.targets.tensorrt.fixes.one_hot import at_largest, compared_with_range
from converter.targets.tensorrt.fixes.scalar_bounds import scalar_bounds
from converter.targets.tensorrt.rows import Refusal
from shapeinf.dims.bounds import bounds
from shapeinf.dims.expr import Size, Source, sources_of
from shapeinf.sites import Body, Site, sizes_of
from shapeinf.size_operands import SIZE_OPERANDS
from shapeinf.values import INDEX_TYPES, Tensor

_LARGEST_RANK, _LARGEST_SHAPE_TENSOR = 8, 64
_SIZED_BY = {operator: SIZE_OPERANDS[operator] for operator in ("OneHot", "Range", "Resize", "Upsample")}
"""The sizes that may be floats."""
_SELECT = "in PyTorch, use select or reshape in place of squeeze(dim), so that no If is exported"
_NAME_AXES = "in PyTorch, name the axes: squeeze(dim)"
_SQUEEZES_DYNAMIC = (11, 1)
"""The first release that is known to: TensorRT-RTX 1.5 does."""
_CONSTANT = "make it a constant in the PyTorch code, or a buffer of the module"


def _follows_data(site: Site, position: int) -> bool:
    tensor = site.input(position)
    return tensor is not None and bool(tensor.from_data) and tensor.numbers is None


def _data_behind(site: Site) -> Iterator[tuple[Tensor, bool]]:
    """The tensors whose values give the size of its output, and whether each is fed to the model."""
    pending, seen = [(site, position) for position in _SIZED_BY[site.op_type]], {site}
    while pending:
        reader, position = pending.pop()
        if (tensor := reader.input(position)) and _follows_data(reader, position) and reader.shape(position) != (0,):
            yield tensor, (producer := reader.producer(position)) is None
            if producer and producer not in seen and producer.op_type not in ("Shape", "Size"):
                seen.add(producer)
                pending += [(producer, place) for place in range(len(producer.node.inputs))]


def _is_fed_floats(site: Site) -> bool:
    """Only whole numbers can be a shape input, whose range the profile gives."""
    return any(is_fed and tensor.dtype not in INDEX_TYPES for tensor, is_fed in _data_behind(site))


def _is_sized_by_floats(site: Site) -> bool:
    places = (place for place in _SIZED_BY[site.op_type] if _follows_data(site, place))
    return any("float" in (site.dtype(place) or "") for place in places) and _is_fed_floats(site)


def _has_unbounded_size(site: Site) -> bool:
    def is_data(tensor: Tensor) -> bool:
        return tensor.known_shape is not None and not tensor.shape.holds_at_most(_LARGEST_SHAPE_TENSOR)

    is_counted = site.op_type == "OneHot" and _follows_data(site, 1) and site.producer(1) is not None
    follows_data = is_counted or _is_fed_floats(site) or any(is_data(tensor) for tensor, _ in _data_behind(site))
    return follows_data and not _is_sized_by_floats(site)


def _has_high_rank(site: Site) -> bool:
    return any(len(shape or ()) > _LARGEST_RANK for shape in (site.shape(), site.output_shape()))


def _ranks_differ(site: Site) -> bool:
    ranks = [[_rank(branch, name) for name in branch.output_names] for branch in site.bodies.values()]
    return any(len({*outputs} - {None}) > 1 for outputs in zip(*ranks, strict=False))


def _rank(branch: Body, name: str) -> int | None:
    """A branch that is never taken may not be able to run. Then its declared rank has to serve."""
    tensor = branch.tensor(name)
    return tensor.rank if tensor and tensor.known_shape is not None else branch.declared_rank(name)


def lengths_differ(site: Site) -> bool:
    """Whether an If can give an output either of two shapes, one of them dynamic."""
    shapes = [[sizes_of(branch.tensor(name)) for name in branch.output_names] for branch in site.bodies.values()]
    pairs = [(*first, *second) for first, second in zip(*shapes, strict=False) if first and second and first != second]
    is_dynamic = any({source for size in sizes for source in sources_of(size)} == {Source.INPUT} for sizes in pairs)
    return is_dynamic and not _ranks_differ(site) and not _is_decided(site)


def _is_decided(site: Site) -> bool:
    return any(branch.guard is False for branch in site.bodies.values())


def lacks_axes(site: Site) -> bool:
    return not (site.input_name(1) or site.attribute("axes"))


def _may_squeeze_more(site: Site) -> bool:
    return lacks_axes(site) and any(not isinstance(size, int) and bounds(size).low <= 1 for size in site.shape() or ())


def _is_dynamic(site: Site, position: int = 0) -> bool:
    return not all(isinstance(size, int) for size in site.shape(position) or ())


def depths(site: Site) -> tuple[Size, ...]:
    """The lengths along which a OneHot or a Hardmax marks one element. Before opset 13, Hardmax joins several."""
    shape, axis = site.output_shape() or (), site.attribute("axis")
    return shape[axis:] if site.op_type == "Hardmax" and site.opset < 13 else shape[axis:][:1]


def _has_dynamic_depth(site: Site) -> bool:
    if not (lengths := depths(site)):
        return site.op_type == "OneHot" and site.numbers(1) is None
    return not all(isinstance(length, int) for length in lengths)


def _computed_input(site: Site) -> str:
    places = (place for place in STORED_INPUTS.get(site.op_type, ()) if not is_stored(site, place))
    formal = site.schema.onnx.inputs if site.schema else ()
    return next((f"input '{formal[place].name}'" for place in places if place < len(formal)), "input")


def _inline(violation: Violation) -> Edit:
    return Edit(lambda job: inline_branches(job.editor, is_wanted=lambda site: site is violation.site), scalar_bounds)


ROWS = [
    Refusal(
        "decided-branch-ranks",
        ("If",),
        "an If whose branches give different ranks",
        lambda site: _ranks_differ(site) and _is_decided(site),
        _SELECT,
        fixed_in=(10, 0),
        fix=_inline,
    ),
    # 8.6 refuses it and TensorRT-RTX 1.5 builds it. Nothing is known of the releases between.
    Refusal(
        "untried-branch-ranks",
        ("If",),
        "an If whose branches give different ranks, unless the release sees that shapes decide it",
        lambda site: _ranks_differ(site) and _is_decided(site),
        _SELECT,
        effect=Effect.MAY_BE_REFUSED,
        fixed_in=(11, 1),
        since=(10, 0),
        fix=_inline,
    ),
    Refusal(
        "branch-ranks",
        ("If",),
        "an If whose branches give different ranks",
        lambda site: _ranks_differ(site) and not _is_decided(site) and _follows_data(site, 0),
        _SELECT,
    ),
    Refusal(
        "sized-branch-ranks",
        ("If",),
        "an If whose branches give different ranks, unless the profile decides its condition",
        lambda site: _ranks_differ(site) and not _is_decided(site) and not _follows_data(site, 0),
        _SELECT,
        effect=Effect.MAY_BE_REFUSED,
    ),
    Refusal(
        "branch-lengths",
        ("If",),
        "an If whose branches give different dynamic shapes, unless the profile decides its condition",
        lengths_differ,
        "make both branches give one shape, or keep the dims that it tests on one side with --dim",
        effect=Effect.MAY_BE_REFUSED,
    ),
    Refusal(
        "squeeze-all",
        ("Squeeze",),
        "Squeeze without axes on a dynamic shape",
        lambda site: lacks_axes(site) and _is_dynamic(site),
        _NAME_AXES,
        fix=name_axes,
        fixed_in=_SQUEEZES_DYNAMIC,
    ),
    Refusal(
        "squeeze-all",
        ("Squeeze",),
        "Squeeze without axes when a dynamic axis is 1",
        _may_squeeze_more,
        _NAME_AXES,
        effect=Effect.MAY_BE_REFUSED,
        since=_SQUEEZES_DYNAMIC,
        fix=name_axes,
    ),
    Refusal("rank", None, f"a tensor of more than {_LARGEST_RANK} axes", _has_high_rank, "merge neighbouring axes"),
    Refusal(
        "computed-input",
        STORED_INPUTS,
        lambda site: f"{site.op_type} whose {_computed_input(site)} is not a stored constant",
        lambda site: not all(is_stored(site, position) for position in STORED_INPUTS[site.op_type]),
        _CONSTANT,
        fix=rewrite(lambda site: partial(with_stored_inputs, site)),
    ),
    Refusal(
        "run-time-axes",
        ("CumSum", "Squeeze", "Unsqueeze"),
        "{operator} whose axes are not constant",
        lambda s: _follows_data(s, 1),
        _CONSTANT,
    ),
    Refusal(
        "dynamic-filter",
        ("Conv", "ConvTranspose"),
        "{operator} whose filter has a dynamic shape",
        lambda site: _is_dynamic(site, 1),
        "fix the filter's channels and kernel size, with `onnxfit pin` if they are dims of an input",
    ),
    Refusal(
        "dynamic-depth",
        ("OneHot",),
        "OneHot whose depth is not constant",
        _has_dynamic_depth,
        "give one_hot a constant num_classes",
        fix=rewrite(always(compared_with_range)),
    ),
    Refusal(
        "dynamic-hardmax",
        ("Hardmax",),
        "Hardmax along a dynamic axis",
        _has_dynamic_depth,
        "export at opset 13 or later",
        fix=rewrite(always(at_largest)),
    ),
    Refusal(
        "sized-by-floats",
        _SIZED_BY,
        "{operator} whose output size follows from an input of floats",
        _is_sized_by_floats,
        "give the size as a constant, or as an int64 input of the model",
    ),
    Refusal(
        "sized-by-data",
        _SIZED_BY,
        "{operator} whose output size is computed from data, unless it finds a bound for that size",
        _has_unbounded_size,
        "use a fixed size and a mask, or split the model where the size is known",
        effect=Effect.MAY_BE_REFUSED,
    ),
    Refusal(
        "dynamic-eye",
        ("EyeLike",),
        "EyeLike on a dynamic shape",
        _is_dynamic,
        "compare two ranges instead",
        fix=rewrite(always(compared_ranges)),
    ),
]
