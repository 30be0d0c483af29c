"""The arrays that a run is fed: those the user gave, and seeded random ones for the rest."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from onnx import TensorShapeProto, helper

from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.errors import FileError, RefusedError, cause_of
from onnxfit.files import ModelFile, replacing
from onnxfit.layouts import transposition
from onnxfit.running.photos import is_photo, photo_feed, read_photo
from shapeinf.conditions.search import Sizes
from shapeinf.errors import SizeError
from shapeinf.input_names import fed_inputs
from shapeinf.limits import MAX_FOLDED_ELEMENTS
from shapeinf.values import NumpyArray, Tensor, dtype_name

_NAMELESS = {"", "arr_0"}
"""The second is what `np.savez` calls an array that is given without a keyword."""


def read_arrays(path: Path, model: ModelFile, warn: Callable[[str], None]) -> dict[str, NumpyArray]:
    """A photo, or an .npz file's arrays by input name, in the inputs' types. A model's only input may have any name."""
    if is_photo(path):
        return photo_feed(model.proto, read_photo(path))
    try:
        stored = np.load(path)
        arrays = {"": stored} if isinstance(stored, np.ndarray) else dict(stored)
        if not arrays or not all(isinstance(array, np.ndarray) for array in arrays.values()):
            raise zipfile.BadZipFile  # another kind of archive, such as torch.save writes
    except OSError as error:
        raise FileError(f"cannot read {path}: {cause_of(error)}") from error
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        cause = "it is damaged, or not an .npz or .npy file of plain arrays, as `np.savez(file, **inputs)` writes"
        raise FileError(f"cannot read {path}: {cause}") from error
    graph = model.proto.graph
    fed = fed_inputs(graph)
    if len(arrays) == len(fed) == 1 and arrays.keys().isdisjoint(declared.name for declared in graph.input):
        ((name, array),) = arrays.items()
        if name not in _NAMELESS:
            warn(f"{path} holds only '{name}', which is fed as the input '{fed[0].name}'")
        arrays = {"": array}
    return input_arrays(arrays, model, str(path))


def input_arrays(arrays: Mapping[str, NumpyArray], model: ModelFile, holder: str) -> dict[str, NumpyArray]:
    """The arrays by input name, in the inputs' types. One that is named "" is for the model's only input."""
    graph = model.proto.graph
    types, needed = {declared.name: declared.type.tensor_type for declared in graph.input}, fed_inputs(graph)
    if len(needed) == 1 and arrays.keys() == {""}:
        arrays = {needed[0].name: arrays[""]}
    # The expected outputs may be there too, beside the inputs.
    outputs = {output.name for output in graph.output} if arrays.keys() & types.keys() else set()
    for name in sorted(arrays.keys() - types.keys() - outputs):
        inputs = ", ".join(declared.name for declared in needed)
        raise SizeError(
            f"{holder} holds {f'{name!r}' if name else 'one unnamed array'}, but the model's inputs are: {inputs}"
        )
    for name in arrays.keys() & types.keys():
        _refuse_other_layout(name, arrays[name].shape, types[name].shape)
    return {name: as_type(name, array, types[name].elem_type) for name, array in arrays.items() if name in types}


def _refuse_other_layout(name: str, given: tuple[int, ...], declared: TensorShapeProto) -> None:
    if move := transposition(given, [dim.dim_value if dim.dim_value > 0 else None for dim in declared.dim]):
        raise RefusedError(
            f"input '{name}' takes {move.wanted}, but is given {list(given)}, which is {move.given}; "
            f"transpose it with {move.order}"
        )


def as_array(value: Any) -> NumpyArray:
    """Also of a PyTorch tensor that is on a GPU or needs gradients."""
    return np.asarray(value.numpy(force=True) if hasattr(value, "detach") else value)


def as_type(name: str, array: NumpyArray, dtype: int) -> NumpyArray:
    """Numbers of any type will do if they survive the cast: floats may round, but not overflow."""
    wanted = helper.tensor_dtype_to_np_dtype(dtype) if dtype else array.dtype
    takes = f"input '{name}' takes {dtype_name(dtype)}, but is given"
    if array.dtype.kind not in "iubf" and not np.can_cast(array.dtype, wanted, "same_kind"):
        raise SizeError(f"{takes} {array.dtype}")
    with np.errstate(all="ignore"):
        cast = array.astype(wanted, copy=False)
    if (wanted.kind in "iub" and np.any(cast != array)) or (
        wanted.kind == "f" and np.any(np.isinf(cast) != np.isinf(array))
    ):
        raise SizeError(f"{takes} {array.dtype} values that do not fit in that")
    return cast


def named_arrays(results: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, NumpyArray]]:
    """Outputs as arrays: the elements of a sequence or a map are `name.0`, `name.1` and so on."""
    for name, result in results.items():
        if isinstance(result, list | dict):
            yield from named_arrays(result if isinstance(result, dict) else dict(enumerate(result)), f"{prefix}{name}.")
        elif result is not None:
            yield f"{prefix}{name}", np.asarray(result)


def write_arrays(path: Path, arrays: Mapping[str, NumpyArray]) -> None:
    # Not np.savez, whose keywords would collide with an output named "file".
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(str) if array.dtype == object else array)


def with_arrays(request: SizeRequest, arrays: Mapping[str, NumpyArray]) -> SizeRequest:
    """The request with the shapes of the given arrays, and the values of the small ones."""
    for name, array in arrays.items():
        asked = request.shapes.get(name, array.shape)
        differs = (isinstance(size, int) and size != own for size, own in zip(asked, array.shape, strict=False))
        if name in request.values or len(asked) != array.ndim or any(differs):
            raise SizeError(
                f"input '{name}' is given an array of shape {list(array.shape)}, and also another shape or a value"
            )
    small = {
        name: array
        for name, array in arrays.items()
        if array.size <= MAX_FOLDED_ELEMENTS and array.dtype.kind in "iubf"
    }
    shapes = {name: array.shape for name, array in arrays.items()}
    return replace(request, shapes={**request.shapes, **shapes}, values={**request.values, **small})


def make_feeds(
    analysis: Analysis, given: Mapping[str, NumpyArray], seed: int, sizes: Sizes | None = None
) -> dict[str, NumpyArray]:
    """An array for each input, at `sizes` or the example. Integers are 0 or 1, which suits ids and masks alike."""
    rng, feeds = np.random.default_rng(seed), dict(given)
    for name, shape in analysis.input_shapes(sizes or analysis.example).items():
        tensor = analysis.inputs.values[name]
        if name in feeds:
            continue
        if not isinstance(tensor, Tensor) or not tensor.dtype:
            raise RefusedError(f"input '{name}' is not a tensor, and only tensors can be fed")
        if shape is None:
            raise SizeError(f"input '{name}' does not declare its rank; give it with --shape")
        dtype, lengths = helper.tensor_dtype_to_np_dtype(tensor.dtype), [int(dim or 0) for dim in shape]
        if name in analysis.request.values and tensor.numbers is not None:
            feeds[name] = np.array(tensor.numbers)
        elif dtype.kind in "iubO":
            feeds[name] = rng.integers(0, 2, lengths, np.uint8).astype(str if dtype.kind == "O" else dtype)
        else:
            feeds[name] = np.asarray(rng.random(lengths, np.float32)).astype(dtype, copy=False)
    return feeds
