"""Putting a pipeline in front of a model that it suits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from converter import ConversionError
from converter.photos.lowering import size_after
from converter.photos.model_input import ImageInput
from converter.photos.steps import Pipeline, ReverseChannels, Table
from converter.pipelines.preprocess import preprocess_model
from converter.target import Target
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.checking.report import Assessment
from onnxfit.editing.converting import Converted
from onnxfit.files import ModelFile
from onnxfit.preprocessing.reading import Reading

_USUAL_PHOTOS = ((480, 640), (1080, 1920), (4032, 3024), (333, 500), (512, 512))


@dataclass(frozen=True, kw_only=True)
class Preprocessed(Converted):
    reading: Reading


def preprocessed(source: ModelFile, reading: Reading, image: ImageInput, target: Target, bgr: bool) -> Preprocessed:
    pipeline = reading.pipeline
    if problem := next(_contradictions(source, pipeline, image), None):
        raise ConversionError([(f"input '{image.name}'", problem)], "feed")
    if bgr:
        pipeline = replace(pipeline, steps=(ReverseChannels(), *pipeline.steps))
    proto, changes = preprocess_model(source.proto, source.folder, pipeline, image, target)
    written = Converted.of(source, proto, changes, target)
    details = {"pipeline": {"origin": reading.origin, "steps": list(map(str, pipeline.steps))}}
    return Preprocessed(written.model, written.changes, target, source, details=details, reading=reading)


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
