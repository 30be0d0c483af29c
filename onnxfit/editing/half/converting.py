"""From a converted model to its float16 form."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from onnx import ModelProto, TensorProto

from converter import Change, ConversionError
from converter.passes.half.keeping import Kept
from converter.passes.half.plan import HalfOptions, HalfPlan
from converter.pipelines.half import Halved, halved, prepared_for_half, suited_to
from onnxfit.analysis.wording import shapes_text
from onnxfit.editing.converting import Converted
from onnxfit.editing.gate import through_gate
from onnxfit.editing.half.gauge import Error, Gauge
from onnxfit.editing.half.repair import at_fault, near_overflow
from onnxfit.editing.half.report import HalfReport
from onnxfit.editing.half.request import HalfRequest
from onnxfit.editing.half.result import InHalf
from onnxfit.errors import FileError, RefusedError, SetupError
from onnxfit.files import ModelFile
from onnxfit.files.halving import WeightsInFiles
from onnxfit.files.tensors import stored_tensors
from onnxfit.ranges import store_ranges
from onnxfit.verifying.exports import check_scope, with_example
from shapeinf.cost.tally import Tally
from shapeinf.dims.evaluation import substitute
from shapeinf.dims.expr import symbols_of
from shapeinf.graph.storage import bytes_needed
from shapeinf.input_names import fed_inputs
from shapeinf.sites import Site

LIMIT = 0.01
"""The largest error that is written, as a share of an output's standard deviation."""
_AIM = 0.007
"""Once nodes must be chosen, they are chosen with room for other inputs."""
_USUAL_LENGTH = 256


def in_half(converted: Converted, request: HalfRequest) -> Converted:
    """Raises ConversionError if float16 cannot be made right, and RefusedError if that cannot be found out."""
    source = replace(converted.model, proto=prepared_for_half(converted.model.proto, converted.model.folder))
    ranges = converted.request.ranges
    options = HalfOptions(ranges, request.includes_io, weights=WeightsInFiles(source))
    options = suited_to(converted.target, source.proto, source.folder, options)
    options = replace(options, is_trial=any(tensor.data_location for tensor in stored_tensors(source.proto)))
    result, gauge, error, why_unchecked = _halved(source, options), None, None, ""
    scope = converted.scope
    if inputs := request.inputs(source) if request.inputs else ():
        scope = with_example(replace(scope, more_inputs=inputs), {})
        check_scope(source, replace(scope, more_inputs=inputs))
    if result.plan.half_inputs or result.plan.half_ends:
        try:
            gauge = Gauge(source, scope)
        except (FileError, RefusedError, SetupError) as refusal:
            if not request.allows_unchecked:
                why = f"only a run shows whether float16 overflows, and the model cannot be run: {refusal}"
                raise RefusedError(f"{why}; give --unchecked to convert it all the same") from refusal
            why_unchecked = str(refusal)
    if gauge:
        options, result, error = _repaired(source, options, result, gauge)
    if options.is_trial:
        result = _halved(source, replace(options, is_trial=False))
    if ranges and len(_halved(source, replace(options, ranges={})).plan.kept) != len(result.plan.kept):
        store_ranges(result.model, ranges)
    analysis, more = through_gate(result.model, converted.model)
    report = HalfReport(
        len(result.plan.half_inputs),
        _by_reason(result.plan),
        _share_of_macs(result.plan, gauge),
        _bytes(converted.model.proto),
        _bytes(analysis.model.proto),
        error and error.share,
        gauge.shapes if gauge else [],
        why_unchecked,
        len(result.plan.unread),
    )
    changes = [*converted.changes, *report.changes(), *(_ends_left(result.model) if request.includes_io else ()), *more]
    kept = converted.target, converted.source, converted.request
    return InHalf(
        analysis.model,
        changes,
        *kept,
        {**converted.details, "float16": report.to_dict()},
        in_float32=converted,
        measured_on=scope,
    )


def _ends_left(model: ModelProto) -> Iterator[Change]:
    for side, values in (("input", fed_inputs(model.graph)), ("output", model.graph.output)):
        for value in (value for value in values if value.type.tensor_type.elem_type == TensorProto.FLOAT):
            yield Change(None, f"{side} {value.name}", "kept in float32", "float16 cannot hold it closely enough")


def _halved(source: ModelFile, options: HalfOptions) -> Halved:
    return halved(source.proto, source.folder, options)


def _keeping(options: HalfOptions, names: Collection[str], why: Kept) -> HalfOptions:
    return replace(options, kept={**dict.fromkeys(names, why), **options.kept})


def _repaired(
    source: ModelFile, options: HalfOptions, first: Halved, gauge: Gauge
) -> tuple[HalfOptions, Halved, Error]:
    large = near_overflow(first.plan, gauge)
    options = _keeping(options, large, Kept.OVERFLOW)
    result = _halved(source, options) if large else first
    error = gauge.error(result, LIMIT)
    if error.share > LIMIT:

        def is_right(names: Collection[str]) -> bool:
            return gauge.error(_halved(source, _keeping(options, names, Kept.ERROR)), _AIM).share <= _AIM

        macs = _macs(result.plan, gauge)
        usual = max(sum(macs.values()), 1) / len(result.plan.half_inputs or [0])
        work = {site.output_name(): usual + macs.get(site, 0) for site in result.plan.half_inputs}
        options = _keeping(options, at_fault(work, is_right), Kept.ERROR)
        error = gauge.error(result := _halved(source, options))
    if error.share > LIMIT:
        off = f"'{error.value}' is off by {error.share:.2g} of its spread at {shapes_text(error.shapes)}"
        cure = "leave out --float16-io" if options.includes_io else "it gives other values on each run"
        raise ConversionError([("the model to float16", f"{off}, whichever nodes stay in float32; {cure}")])
    return options, result, error


def _macs(plan: HalfPlan, gauge: Gauge | None) -> dict[Site, int]:
    """At the small size. A length that data decides is taken for a usual one."""
    sizes = {symbol.name: size for symbol, size in gauge.sizes.items()} if gauge else {}
    counts = Tally(plan.dataflow.graph).by(lambda site: site)
    at_size = {
        site: substitute(count, {symbol: sizes.get(symbol.name, _USUAL_LENGTH) for symbol in symbols_of(count)})
        for site, count in counts.items()
        if count
    }
    return {site: count for site, count in at_size.items() if isinstance(count, int)}


def _share_of_macs(plan: HalfPlan, gauge: Gauge | None) -> float | None:
    macs = _macs(plan, gauge)
    total = sum(macs.values())
    return (total - sum(macs.get(site, 0) for site in plan.kept)) / total if total else None


def _by_reason(plan: HalfPlan) -> Mapping[Kept, list[str]]:
    nodes = defaultdict(list)
    for site, why in plan.kept.items():
        nodes[why].append(site.node.path)
    return {why: nodes[why] for why in Kept if why in nodes}


def _bytes(model: ModelProto) -> int:
    """With the weights that lie in files."""
    elsewhere = (tensor for tensor in stored_tensors(model) if tensor.data_location)
    return model.ByteSize() + sum(bytes_needed(tensor, tensor.dims) - tensor.ByteSize() for tensor in elsewhere)
