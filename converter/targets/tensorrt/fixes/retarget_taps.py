"""The steps of an expansion that onnxfit wrote for onnxruntime, as it writes them for TensorRT.

Tables of taps do not say which call they came from. Their steps are told by their form, and each is exact by itself.
"""

from __future__ import annotations

from converter.graph.editor import CountedChange
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.sampling.lowering.lengths import scaled_length
from converter.sampling.lowering.taps import Taps, apply_taps
from converter.sampling.readers.expansions import float64_scale, source_of
from converter.target import Job
from shapeinf.sites import Body, Site

_SUMMED = CountedChange("resampling step", "a product and a sum", "TensorRT would round a MatMul to TF32")
_GATHERED = CountedChange("GatherElements node", "Gather", "GatherElements is faster only on onnxruntime")
_COUNTED = CountedChange("scaled length", "whole numbers", "TensorRT has no float64")


def retarget_taps(job: Job) -> None:
    editor = job.editor
    builders: dict[Body, SamplingBuilder] = {}

    def value(site: Site, position: int = 0) -> SamplingArray:
        if site.body not in builders:
            builders[site.body] = SamplingBuilder(site.opset, job.target, editor.names(site.body).new)
            editor.use_builder(site.body, builders[site.body])
        tensor = site.input(position)
        return builders[site.body].named(site.input_name(position), tensor.dtype if tensor else 0)

    for site in job.sites("Cast", "GatherElements", "Squeeze"):
        if (scale := float64_scale(site)) and (length := source_of(site, "Floor", "Mul", "Cast")):
            if length.dtype() == "int64" and length.body is site.body and _is_length(length):
                editor.replace(site, [scaled_length(value(length), scale)], _COUNTED)
        elif index := _picked_index(site):
            editor.replace(site, [value(site).take(value(index), len(site.shape() or ()) - 1)], _GATHERED)
        elif found := _weighted_rows(site):
            first, last, axis, rows, product = found
            weights = value(product).along("Squeeze", [1])
            if (unsqueezed := source_of(product, "Unsqueeze")) and len(unsqueezed.shape() or ()) == 2:
                weights = value(unsqueezed)
            taps = Taps(value(rows, 1), weights)
            editor.replace(last, [apply_taps(value(first), len(rows.shape() or ()), axis, taps)], _SUMMED)


def _is_length(cast: Site) -> bool:
    return cast.shape() == () and source_of(cast, "Gather", "Shape") is not None


def _picked_index(site: Site) -> Site | None:
    """The node that reads the one row of positions, which a GatherElements takes from every row."""
    shape, picked, spread = site.shape(), site.output_shape(), site.producer(1)
    if site.operator != "GatherElements" or site.attribute("axis") != -1 or not shape or not picked:
        return None
    if spread is None or spread.operator != "Expand" or spread.body is not site.body:
        return None
    if shape[:-1] != picked[:-1] or spread.shape() != picked[-1:]:
        return None
    cast = source_of(spread, "Cast")
    return cast if cast and cast.dtype() == "int64" and cast.body is site.body else spread


def _weighted_rows(squeeze: Site) -> tuple[Site, Site, int, Site, Site] | None:
    """The first and the last node of one resampled axis, that axis, and the Gather and the MatMul among them."""
    product = source_of(squeeze, "MatMul") if squeeze.operator == "Squeeze" else None
    rows = product and product.producer(1)
    if product is None or rows is None or rows.operator != "Gather" or rows.body is not squeeze.body:
        return None
    rank, index = len(rows.shape() or ()), rows.shape(1) or ()
    if len(index) != 2 or rows.attribute("axis") != rank - 2 or product.shape() != (index[0], 1, index[1]):
        return None
    if (squeeze.numbers(1) or squeeze.attribute("axes")) != [rank - 1]:
        return None
    before, users = source_of(rows, "Transpose"), squeeze.users()
    if before and before.body is squeeze.body and [user.operator for user in users] == ["Transpose"]:
        order = list(range(rank))
        axis = before.attribute("perm", order)[-2]
        order[axis], order[-2] = order[-2], order[axis]
        if before.attribute("perm") == users[0].attribute("perm") == order:
            return before, users[0], axis, rows, product
    return rows, squeeze, rank - 2, rows, product
