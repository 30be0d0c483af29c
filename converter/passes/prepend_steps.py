"""Put a pipeline in front of a model, which then takes photos."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from converter.change import Change
from converter.errors import ConversionError
from converter.graph.editor import Editor
from converter.graph.splicing import delete_named, rename_values, splice
from converter.photos.departures import departures
from converter.photos.lowering import Image, lower_steps
from converter.photos.model_input import MASK, ImageInput, dims_of
from converter.photos.steps import Pipeline
from converter.sampling.lowering.builder import SamplingArray, SamplingBuilder
from converter.target import Target

PHOTO, PLACEMENT = "photo", "photo_placement"
PHOTO_SIDES = ("photo_height", "photo_width")


def prepend_steps(editor: Editor, pipeline: Pipeline, old: ImageInput, target: Target) -> None:
    body, graph = editor.inference.graph, editor.model.graph
    names = editor.names(body)
    builder = SamplingBuilder(body.opsets.get("", 1), target, names.under("preprocess"))
    photo = builder.named(names.new(PHOTO), TensorProto.UINT8)
    image = lower_steps(photo, (photo.length(1), photo.length(2)), pipeline.steps)
    if isinstance(channels := old.dims["C"], int) and channels != image.channels:
        reason = f"it takes {channels} channels, and the pipeline gives {image.channels}"
        raise ConversionError([(f"input '{old.name}'", reason)], "feed")
    results = {old.name: _as_input(image, old)}
    for mask in (value for value in graph.input if value.name == MASK):
        results[MASK] = _mask(image, mask, photo.length(0))
        editor.note(Change(None, f"input {MASK}", "computed", "it is 1 on the photo and 0 on the padding"))
    delete_named(graph.input, set(results))
    if pipeline.tells_placement:
        rows, columns = image.sides
        name = names.new(PLACEMENT)
        results[name] = builder.vector([columns.scale, rows.scale, columns.start, rows.start], np.float32)
        graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [4]))
        reason = "it holds scale_x, scale_y, left and top; the model's x is (x - left) / scale_x in the photo"
        editor.note(Change(None, "no output", f"output {name}", reason))
    ends = {name: builder.op("Identity", array) for name, array in results.items()}
    nodes = builder.nodes_for(list(ends.values()))
    rename_values(nodes, {array.name: name for name, array in ends.items()})
    splice(graph, {}, nodes)
    shape = [old.dims.get("N", 1), *PHOTO_SIDES, 3]
    graph.input.insert(0, helper.make_tensor_value_info(photo.name, TensorProto.UINT8, shape))
    steps = "; ".join(f"{place}. {step}" for place, step in enumerate(pipeline.steps, 1))
    notes = tuple(text for _, text in departures(pipeline.steps, target))
    editor.note(
        Change(None, f"input {old.name}", f"input {photo.name}, uint8 [{', '.join(map(str, shape))}]", steps, notes)
    )


def _as_input(image: Image, old: ImageInput) -> SamplingArray:
    pixels = image.pixels.to(old.dtype).transpose("NHWC".index(letter) for letter in "N" + old.layout.lstrip("N"))
    return pixels if "N" in old.layout else pixels.along("Squeeze", [0])


def _mask(image: Image, declared: ValueInfoProto, batch: SamplingArray) -> SamplingArray:
    """Some exports fix a smaller size for it, as the model samples it anyway."""
    builder, dims = batch.builder, dims_of(declared)
    if len(dims) != 3:
        raise ConversionError([(f"input '{MASK}'", f"it takes {dims}, and not [batch, height, width]")], "feed")
    lengths, inside = list[Any](), list[SamplingArray]()
    for side, dim in zip(image.sides, dims[1:], strict=True):
        lengths.append(length := builder.array(dim, np.int64) if isinstance(dim, int) else side.length)
        positions = builder.positions(length, np.int64)
        is_inside = side.is_inside
        inside.append(positions > -1 if is_inside is None else is_inside.take(positions * side.length / length))
    mask = (inside[0].unsqueeze(1) & inside[1]).to(helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type))
    return builder.op("Expand", mask, builder.vector([batch, *lengths]))
