"""A model and the file that it came from."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.message import DecodeError
from onnx import ModelProto, StringStringEntryProto, TensorProto

from onnxfit.errors import FileError
from onnxfit.files.tensors import stored_tensors
from shapeinf.errors import MalformedModelError
from shapeinf.graph.calls import checked_functions
from shapeinf.graph.storage import home_of, is_left_on_disk, load_from_disk, stays_inside, weights_file
from shapeinf.input_names import fed_inputs


@dataclass(frozen=True)
class ModelFile:
    """A model without its weights.

    In `proto`, and in any edited copy of it, large inline tensors can be markers that only this process understands.
    Hand a model on through `whole` or `write_model`.
    """

    proto: ModelProto
    path: Path | None = None

    @property
    def folder(self) -> Path | None:
        return self.path.parent if self.path else None

    @property
    def name(self) -> str | None:
        return str(self.path) if self.path else None

    @property
    def input_names(self) -> list[str]:
        return [value.name for value in fed_inputs(self.proto.graph)]

    @property
    def converted_locations(self) -> list[str]:
        """Those of external data that is converted as it is read, so that no file holds it yet."""
        return list(dict.fromkeys(filter(None, map(home_of, stored_tensors(self.proto)))))

    def whole(self) -> ModelProto:
        """The model with its inline weights: `proto` itself if it has them all. External data stays external.

        This is how a model reaches onnxruntime, which has no limit of its own on function calls.
        """
        try:
            checked_functions(self.proto)
        except MalformedModelError as error:
            raise MalformedModelError(f"cannot load {self.name or 'the model'}: {error}") from error
        if not any(map(is_left_on_disk, stored_tensors(self.proto))):
            return self.proto
        model = deepcopy(self.proto)
        for tensor in filter(is_left_on_disk, stored_tensors(model)):
            _load(tensor, self.name)
        return model

    def weight_files(self) -> dict[str, Path | None]:
        """Each external-data location, and its file if that is there."""
        tensors = [*stored_tensors(self.proto)]
        locations = dict.fromkeys(
            [*(entry.value for entry in _locations(tensors)), *filter(None, map(home_of, tensors))]
        )
        for location in locations:
            if not stays_inside(self.folder or Path(), location):
                raise FileError(
                    f"{self.name or 'the model'} keeps weights outside its own folder: "
                    f"'{location}' is a path or a link that leaves it"
                )
        return {location: self.folder and weights_file(self.folder, location) for location in locations}

    def relocated(self, moves: Mapping[str, str]) -> ModelFile:
        """The model with some external-data locations replaced by others."""
        if all(old == new for old, new in moves.items()):
            return self
        proto = deepcopy(self.proto)
        for entry in location_entries(proto):
            entry.value = moves.get(entry.value, entry.value)
        return ModelFile(proto, self.path)

    def without_links(self) -> ModelFile:
        """The model as if it lay where its weights really do.

        Given a model as bytes, onnxruntime refuses the links that a Hugging Face cache is made of.
        """
        real = {location: file.resolve() for location, file in self.weight_files().items() if file}
        if not real or not self.path:
            return self
        folder = Path(os.path.commonpath([file.parent for file in real.values()]))
        moves = {location: os.fsencode(file.relative_to(folder).as_posix()).decode() for location, file in real.items()}
        return ModelFile(self.relocated(moves).proto, folder / self.path.name)


def with_data(tensor: TensorProto, model_name: str | None) -> TensorProto:
    """A loaded copy, if the tensor was left on disk."""
    if is_left_on_disk(tensor):
        _load(tensor := deepcopy(tensor), model_name)
    return tensor


def _load(tensor: TensorProto, model_name: str | None) -> None:
    try:
        load_from_disk(tensor)
    except (OSError, DecodeError) as error:
        cause = "its data is damaged" if isinstance(error, DecodeError) else error
        raise FileError(f"cannot read the tensor '{tensor.name}' of {model_name}: {cause}") from error


def external_tensors(model: ModelProto) -> Iterator[TensorProto]:
    return filter(_is_external, stored_tensors(model))


def location_entries(model: ModelProto) -> Iterator[StringStringEntryProto]:
    return _locations(stored_tensors(model))


def _is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL and not is_left_on_disk(tensor)


def _locations(tensors: Iterable[TensorProto]) -> Iterator[StringStringEntryProto]:
    entries = (entry for tensor in filter(_is_external, tensors) for entry in tensor.external_data)
    return (entry for entry in entries if entry.key == "location")
