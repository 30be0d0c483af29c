"""Comparing a model that takes photos with its source behind the real library."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from converter.photos.model_input import ImageInput
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile
from onnxfit.preprocessing.reading import Reading
from onnxfit.running.comparing.comparer import Comparer
from onnxfit.running.comparing.differences import Difference
from onnxfit.running.feeds import make_feeds, with_arrays
from onnxfit.running.photos import photo_feed, read_photo
from onnxfit.running.sessions import Session
from onnxfit.verifying.probes import with_outputs
from onnxfit.verifying.progress import with_bar
from onnxfit.verifying.report import Omission, Run, ValueComparison, Verification
from shapeinf.values import NumpyArray

_SIZES = ((480, 640), (500, 333), (1080, 1920), (1201, 799), (224, 224), (97, 410), (45, 61))
_PATCHES = 7


@dataclass(frozen=True)
class Photo:
    name: str
    read: Callable[[], NumpyArray]


def photos_to_try(files: Sequence[Path]) -> list[Photo]:
    made = [Photo("a generated photo", partial(_generated, *size)) for size in _SIZES]
    return [Photo(str(file), partial(read_photo, file)) for file in files] or made


def _generated(height: int, width: int) -> NumpyArray:
    """Patches of colour, whose edges make a filter overshoot, with grain."""
    rng = np.random.default_rng([height, width])
    rows, columns = (np.arange(side) * _PATCHES // side for side in (height, width))
    patches = rng.integers(-64, 320, (_PATCHES, _PATCHES, 3), np.int16)[rows[:, None], columns]
    return np.asarray(np.clip(patches + rng.integers(-40, 41, patches.shape, np.int16), 0, 255), np.uint8)


def verify_photos(
    result: ModelFile, source: ModelFile, image: ImageInput, reading: Reading, photos: Sequence[Photo]
) -> Verification:
    """The tensor that the old graph is fed must be the library's, bit for bit."""
    try:
        original = reading.original()
    except ImportError as error:
        return Verification([], [Omission("the pipeline", f"{error.name or error} is not installed")])
    comparison, runs, skipped = _Comparison(result, source, image, reading.origin), [], []
    for photo in with_bar(photos, "verifying"):
        pixels = photo.read()
        try:
            wanted = original(pixels)
        except Exception as error:  # each library has its own
            skipped.append(Omission(photo.name, f"the library refuses it: {error}"))
        else:
            runs.append(comparison.run(photo.name, pixels, wanted))
    return Verification(runs, [], skipped)


class _Comparison:
    def __init__(self, result: ModelFile, source: ModelFile, image: ImageInput, library: str) -> None:
        self._result, self._image, self._library = result, image, library
        self._fed_inside = set(source.input_names) - set(result.input_names)
        self._sessions = Session(result), Session(with_outputs(result, self._fed_inside), trust_names=False)
        self._source = Session(source, slices_gathers=False)
        self._comparer = Comparer(source, Analysis(source, SizeRequest()).inference)

    def run(self, name: str, photo: NumpyArray, wanted: NumpyArray) -> Run:
        feeds = photo_feed(self._result.proto, photo)
        if len(self._result.input_names) > 1:
            feeds = make_feeds(Analysis(self._result, with_arrays(SizeRequest(), feeds)), feeds, seed=0)
        run = Run({name: list(array.shape) for name, array in feeds.items()}, kind=name)
        try:
            run.comparisons += self._compared(feeds, wanted)
        except RefusedError as error:
            run.comparisons.append(
                ValueComparison("call", self._image.name, self._library, Difference(fault=str(error)))
            )
        return run

    def _compared(self, feeds: Mapping[str, NumpyArray], image: NumpyArray) -> Iterator[ValueComparison]:
        got, inside = (session.run(feeds) for session in self._sessions)
        name, layout = self._image.name, self._image.layout
        wanted = image.transpose(["CHW".index(letter) for letter in layout.lstrip("N")]).astype(self._image.dtype)
        wanted = np.repeat(wanted[None], len(inside[name]), 0) if "N" in layout else wanted
        yield ValueComparison("call", name, self._library, found := _exactly(inside[name], wanted))
        if not found.fault:
            others = {name: feeds[name] for name in self._result.input_names[1:]}
            old_feeds: dict[str, Any] = others | {name: inside[name] for name in self._fed_inside} | {name: wanted}
            for output, difference in self._comparer.differences(old_feeds, got, self._source.run(old_feeds)).items():
                yield ValueComparison("output", output, "the source model", difference)


def _exactly(got: NumpyArray, wanted: NumpyArray) -> Difference:
    if got.shape != wanted.shape:
        return Difference(fault=f"its shape is {list(got.shape)}, and not {list(wanted.shape)}")
    largest = float(np.abs(got.astype(np.float64) - wanted).max())
    fault = f"{np.mean(got != wanted):.2%} of its values differ, by up to {largest:.2g}" if largest else None
    return Difference(largest, 0, fault)
