"""Seeing from the graph alone that the samples of a batch would affect one another."""

from __future__ import annotations

from contextlib import suppress

from converter.passes.unpin.noise import draws_noise
from shapeinf.axes import axes_of, output_shape, shape
from shapeinf.dims.expr import Size, Symbol, symbols_of
from shapeinf.inference import Inference
from shapeinf.sites import Site, SiteError

_QUANTISERS = ("DynamicQuantizeLinear", "DynamicQuantizeMatMul", "DynamicQuantizeLSTM")
# These only move elements, and a later node may well put each back with its sample.
_MOVING = ("Concat", "Expand", "Gather", "MaxPool", "Pad", "Resize", "Scatter", "Slice", "Split", "Tile")


def shared_statistic(site: Site) -> str | None:
    """What a node computes over its whole input, whatever its axes are."""
    if site.op_type in _QUANTISERS:
        return "one quantisation scale"
    is_training = site.operator == "BatchNormalization" and (site.attribute("training_mode") or site.output_name(1))
    return "one mean and variance" if is_training else None


def require_separate_samples(result: Inference, batch: str) -> None:
    """For a batch that was exported above 1. Its axis is known, so a node that works across it was meant to."""
    symbol = result.inputs.symbols[batch]
    for site in result.sites():
        if site.body.guard is not False and (fault := _mixing(site, symbol)):
            advice = "if the batch is on another axis, or the samples are meant to meet, give this axis another name"
            raise SiteError(site, f"{fault}; {advice}")


def _mixing(site: Site, batch: Symbol) -> str | None:
    def has_batch(*sizes: Size) -> bool:
        return any(batch in symbols_of(size) for size in sizes)

    if draws_noise(site) and not has_batch(*site.output_shape() or ()):
        return "all samples would get the same noise"
    if (statistic := shared_statistic(site)) and has_batch(*site.shape() or ()):
        return f"all samples would share {statistic}"
    with suppress(SiteError):  # a node whose axes are not known is left to the comparison on onnxruntime
        table = axes_of(site)
        kept = {label for labels in table.outputs for label in labels}.difference(table.mixed)
        for position, labels in table.inputs.items():
            if not (tensor := site.input(position)) or not tensor.from_data:
                continue
            for axis, (label, size) in enumerate(zip(labels, shape(site, position), strict=True)):
                if label in kept or not has_batch(size):
                    continue
                is_whole = position == 0 and size == batch.expr
                if not site.op_type.startswith(_MOVING) or (is_whole and _picks_samples(site, axis)):
                    return f"it works across the samples, along axis {axis} of '{site.input_name(position)}'"
        if table.broadcasts and output_shape(site).count(batch.expr) > 1 and (y := site.output()) and y.from_data:
            return "it combines each sample with every other"
    return None


def _picks_samples(site: Site, axis: int) -> bool:
    if site.operator == "Slice":
        is_reversed = min(site.numbers(4) or [1]) < 0 and shape(site, 1) == (1,)
        return is_reversed or output_shape(site)[axis] != shape(site)[axis]
    return site.operator == "Gather" and site.numbers(1) is not None
