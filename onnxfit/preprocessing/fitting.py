"""Putting a pipeline in front of a model that it suits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from onnx import ModelProto

from converter import ConversionError
from converter.photos.departures import departures
from converter.photos.lowering import size_after
from converter.photos.model_input import ImageInput
from converter.photos.steps import Pipeline, ReverseChannels, Table
from converter.pipelines.preprocess import preprocess_model
from converter.target import Form, Target
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.assumptions import has_assumptions, input_dims, read_assumptions, store_assumptions
from onnxfit.checking.report import Assessment
from onnxfit.editing.converting import Converted
from onnxfit.files import ModelFile
from onnxfit.preprocessing.comparing import photos_to_try, verify_photos
from onnxfit.preprocessing.reading import Reading
from onnxfit.running.photos import CHANNEL_ORDER, photo_feed
from onnxfit.verifying.report import Verification
from onnxfit.verifying.trials import Scope
from shapeinf import infer
from shapeinf.dims.expr import Source, sources_of
from shapeinf.dims.printing import show
from shapeinf.sites import sizes_of

_USUAL_PHOTOS = ((480, 640), (1080, 1920), (4032, 3024), (333, 500), (512, 512))
_MEASURED = 4
"""The photos on which float16 is measured."""


@dataclass(frozen=True, kw_only=True)
class Preprocessed(Converted):
    reading: Reading
    image: ImageInput
    photos: Sequence[Path]
    """The user's, to compare and measure on."""

    @property
    def scope(self) -> Scope:
        first, *others = (photo_feed(self.model.proto, each.read()) for each in photos_to_try(self.photos)[:_MEASURED])
        return Scope(example=first, more_inputs=others)

    def verify(self) -> Verification:
        return verify_photos(self.model, self.source, self.image, self.reading, photos_to_try(self.photos))


def preprocessed(
    source: ModelFile,
    reading: Reading,
    image: ImageInput,
    target: Target,
    bgr: bool,
    photos: Sequence[Path],
) -> Preprocessed:
    pipeline = reading.pipeline
    if problem := next(_contradictions(source, pipeline, image), None):
        raise ConversionError([(f"input '{image.name}'", problem)], "feed")
    if target.forbids(Form.ROUNDED_FLOAT64) and (found := list(departures(pipeline.steps, target))):
        raise ConversionError([(f"'{step}'", f"{text}; --inexact accepts that") for step, text in found], "match")
    if bgr:
        pipeline = replace(pipeline, steps=(ReverseChannels(), *pipeline.steps))
    proto, changes = preprocess_model(source.proto, source.folder, pipeline, image, target)
    _restate_assumptions(proto, source)
    if bgr:
        proto.metadata_props.add(key=CHANNEL_ORDER, value="BGR")
    written = Converted.of(source, proto, changes, target)
    details = {"pipeline": {"origin": reading.origin, "steps": list(map(str, pipeline.steps))}}
    return Preprocessed(
        written.model, written.changes, target, source, details=details, reading=reading, image=image, photos=photos
    )


def _restate_assumptions(result: ModelProto, source: ModelFile) -> None:
    """They spoke of the old inputs' dims, which now follow from the photo's."""
    if not has_assumptions(result):
        return
    inference = infer(result, folder=source.folder)
    shapes = {name: sizes_of(inference.graph.tensor(name)) or () for name in source.input_names}
    stored = read_assumptions(result, {(name, axis): size for name in shapes for axis, size in enumerate(shapes[name])})
    binding = [entry for entry in stored.entries if entry.truth is not True]
    for entry in (entry for entry in binding if not sources_of(entry.truth) <= {Source.INPUT}):
        raise ConversionError(
            [("the model", f"its assumption {show(entry.truth)} cannot be stated for photos")], "feed"
        )
    store_assumptions(result, binding, input_dims(inference))


def _contradictions(source: ModelFile, pipeline: Pipeline, image: ImageInput) -> Iterator[str]:
    if image.dtype.kind != "f" and any(isinstance(step, Table) for step in pipeline.steps):
        yield f"it takes {image.dtype}, and the pipeline gives floats"
    sizes = {size_after(pipeline.steps, *photo): photo for photo in reversed(_USUAL_PHOTOS)}
    for (height, width), photo in reversed(sizes.items()):
        gives = f"the pipeline makes {height}x{width}" + f" of a photo of {photo[0]}x{photo[1]}" * (len(sizes) > 1)
        wanted = {"H": height, "W": width}
        if any(isinstance(image.dims[side], int) and image.dims[side] != length for side, length in wanted.items()):
            yield f"it takes {image.dims['H']}x{image.dims['W']}, but {gives}; `onnxfit unpin` frees or changes a size"
        if not image.size:
            shape = [wanted.get(letter) for letter in image.layout]
            for error in Assessment(Analysis(source, SizeRequest({image.name: shape}))).errors:
                yield f"{gives}, where the model fails: {error.message}; `onnxfit fit` makes it take any size"
