"""Converting weights that lie in files to float16.

Nothing is converted here, and no file is made. A tensor becomes a marker for its float32 data, which is converted a
block at a time when the model is written.
"""

from __future__ import annotations

from pathlib import Path

import numpy as np
from onnx import ModelProto, TensorProto

from converter.passes.half.weights import Weights, largest_of
from onnxfit.errors import FileError, cause_of
from onnxfit.files.model_file import ModelFile, external_tensors, with_data
from onnxfit.files.packing import external_data
from onnxfit.files.tensors import external_entries
from onnxfit.files.wire import between, header_of
from shapeinf.graph.storage import HOME, Extent, bytes_needed, extents_of, is_left_on_disk, marker

_PLAIN_FIELDS = (TensorProto.RAW_DATA_FIELD_NUMBER, TensorProto.FLOAT_DATA_FIELD_NUMBER)


class WeightsInFiles(Weights):
    def __init__(self, model: ModelFile) -> None:
        super().__init__()
        self._name, self._files = model.name, model.weight_files()

    def _measured(self, tensor: TensorProto) -> float | None:
        try:
            if data := self._data(tensor):
                return max(
                    (largest_of(np.frombuffer(block, "<f4", len(block) // 4)) for block in data.blocks()), default=0
                )
        except OSError as error:
            raise FileError(f"cannot read the tensor '{tensor.name}' of {self._name}: {cause_of(error)}") from error
        return super()._measured(with_data(tensor, self._name))

    def _converted(self, tensor: TensorProto) -> TensorProto:
        if not (data := self._data(tensor)):
            return super()._converted(with_data(tensor, self._name))
        half = TensorProto(name=tensor.name, dims=tensor.dims, data_type=TensorProto.FLOAT16)
        header = header_of(TensorProto.RAW_DATA_FIELD_NUMBER, data.size // 2)
        field = [TensorProto.RAW_DATA_FIELD_NUMBER, data.start, data.end, True, list(header)]
        half.MergeFromString(marker(data.path, data.version)([field]))
        if not is_left_on_disk(tensor):
            half.external_data.add(key=HOME, value=external_entries(tensor)["location"])
        return half

    def _data(self, tensor: TensorProto) -> Extent | None:
        """Where its numbers lie in one piece, if they do."""
        if not is_left_on_disk(tensor):
            file = self._files.get(external_entries(tensor).get("location", "")) if tensor.data_location else None
            return external_data(tensor, file) if file else None
        (extent, *more), size = extents_of(tensor), bytes_needed(tensor, tensor.dims)
        header = header_of(extent.field, size)
        if more or extent.field not in _PLAIN_FIELDS or extent.size != len(header) + size:
            return None
        with Path(extent.path).open("rb") as stream:
            is_one_field = between(stream, extent.start, extent.end - size) == header
        return extent._replace(start=extent.end - size) if is_one_field else None


def with_converted_weights(model: ModelFile) -> ModelProto:
    """The model with all the data of each weights file of which some was converted."""
    if not (locations := set(model.converted_locations)):
        return model.proto
    proto, files = model.whole(), model.weight_files()
    for tensor in external_tensors(proto):
        location = external_entries(tensor).get("location", "")
        if location in locations and (file := files[location]):
            tensor.raw_data = b"".join(external_data(tensor, file).blocks())
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    return proto
