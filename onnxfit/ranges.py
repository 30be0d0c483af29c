"""Converting for declared ranges of dims, which the result then keeps as assumptions."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from onnx import ModelProto

from converter.change import Change
from converter.pipelines.convert import convert_model
from converter.sampling.declared import Declared, UpsampleMeaning
from converter.target import Target
from onnxfit.analysis.request import SizeRequest
from onnxfit.assumptions import Assumption, Cause, InputDims, read_assumptions, store_assumptions
from shapeinf.conditions.size_sets import SizeSet
from shapeinf.dims.expr import Symbol
from shapeinf.input_names import DimNames, fed_inputs


def ranges_of(model: ModelProto, dims: Mapping[str, int | range]) -> dict[str, range]:
    """By identifier. A size is a range of one."""
    names = DimNames(fed_inputs(model.graph))
    given = {name: sizes if isinstance(sizes, range) else range(sizes, sizes + 1) for name, sizes in dims.items()}
    return {names.resolve(name): sizes for name, sizes in SizeRequest(dims=given).ranges.items()}


def convert_within(
    source: ModelProto,
    opset: int | None,
    target: Target,
    native: bool,
    folder: Path | None,
    ranges: Mapping[str, range],
    upsample_as: UpsampleMeaning | None = None,
) -> tuple[ModelProto, list[Change]]:
    """Only a range that some node relies on is stored."""
    model, changes = convert_model(source, opset, target, native, folder, declared=Declared(ranges, upsample_as))
    needed = {name: sizes for name, sizes in ranges.items() if any(name in change.relied_on for change in changes)}
    return model, [*changes, *(store_ranges(model, needed) if needed else ())]


def store_ranges(model: ModelProto, ranges: Mapping[str, range]) -> list[Change]:
    names = DimNames(fed_inputs(model.graph))
    symbols = {name: Symbol(name, index) for index, name in enumerate(names.dynamic)}
    dims: InputDims = {
        (name, axis): dim if isinstance(dim, int) else symbols[dim].expr
        for name, shape in names.declared.items()
        for axis, dim in enumerate(shape)
    }
    stored = read_assumptions(model, dims)
    added = [Assumption(SizeSet.of_range(sizes).truth(symbols[name]), Cause.RANGE) for name, sizes in ranges.items()]
    store_assumptions(model, [*stored.entries, *added], dims)
    return [Change(None, "a damaged assumption", "dropped", problem) for problem in stored.problems]
