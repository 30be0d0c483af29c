"""Writing a model, with its weights streamed from where they lie."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from itertools import chain, count
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory

from google.protobuf.message import EncodeError
from onnx import ModelProto, TensorProto

from onnxfit.errors import FileError
from onnxfit.files import formats
from onnxfit.files.atomic import ANYONE, is_stream, replacing, reported_as_unwritable
from onnxfit.files.copies import copies_made_for, list_copies, listed_copies, remove_unused
from onnxfit.files.inline import Piece, blocks, byte_count, with_weights
from onnxfit.files.model_file import ModelFile, external_tensors
from onnxfit.files.packing import PackedWeights
from onnxfit.files.reading import read_model
from onnxfit.files.tensors import external_entries, stored_tensors
from shapeinf.graph.storage import home_of, path_at, stays_inside

LARGEST_FILE = 2**31 - 1
_READ_BY_OTHERS = stat.S_IRGRP | stat.S_IROTH


def require_model_name(path: Path) -> None:
    if path.name.lower().endswith(".ort"):
        raise FileError(f"cannot write {path}: onnxruntime would read it as its own .ort format; use the suffix .onnx")


def write_model(model: ModelFile, path: Path) -> list[str]:
    """Write a model, with a copy of its external weights if they lie in another folder, or are converted.

    Returns the locations of the weights that were not there to be copied.
    """
    require_model_name(path)
    files = model.weight_files()
    present = {location: file for location, file in files.items() if file}
    missing = [location for location in files if location not in present]
    with reported_as_unwritable(path), ExitStack() as undo:
        if path.exists() and any(map(path.samefile, present.values())):
            raise FileError(f"cannot write {path}: it holds the model's weights")
        paths = [] if is_stream(path) else _paths_to(path, model.path)
        old_copies = copies_made_for(path) if paths else {}
        proto, new_files = _with_weights_beside(model.proto, present, missing, paths, old_copies)
        pieces = _encoded(ModelFile(proto, model.path), path)
        for file, weights in new_files.items():
            with replacing(file, _mode_of(weights.file)) as stream:
                stream.writelines(blocks(weights.pieces))
            undo.callback(file.unlink)
        with replacing(path, _mode_of(model.path) | stat.S_IRUSR | stat.S_IWUSR) as stream:
            stream.writelines(blocks(pieces))
        undo.pop_all()
    kept = listed_copies(proto)
    for folder in {model_path.parent for model_path in paths}:
        remove_unused({name: digest for name, digest in old_copies.items() if name not in kept}, folder)
    return missing


@contextmanager
def with_weights_in_place(model: ModelFile) -> Iterator[ModelFile]:
    """The model as a runtime can load it. Converted external data can be too much for a proto, so it gets a file."""
    if not model.converted_locations:
        yield model
        return
    with TemporaryDirectory(prefix="onnxfit-", ignore_cleanup_errors=True) as folder:
        write_model(model, path := Path(folder, "model.onnx"))
        yield read_model(path)


def _mode_of(source: Path | None) -> int:
    """What is made from a private file is private. Nothing that is written is a program."""
    return source.stat().st_mode & ANYONE if source and source.is_file() else ANYONE


def _paths_to(path: Path, source: Path | None) -> list[Path]:
    """The paths by which a written model can be opened. Each looks for weights in its own folder.

    A link that is rewritten in place keeps its weights, so its target needs no copy of them.
    """
    target = Path(os.path.realpath(path))
    return [path] if source and Path(os.path.realpath(source)) == target else [path, target]


def _with_weights_beside(
    source: ModelProto,
    files: Mapping[str, Path],
    missing: Iterable[str],
    model_paths: Sequence[Path],
    old_copies: Mapping[str, str],
) -> tuple[ModelProto, dict[Path, PackedWeights]]:
    """The model as it refers to its weights from these paths, and the files that have to be made for that."""
    folders = [path.parent for path in model_paths]
    converted = set(ModelFile(source).converted_locations) if folders else ()
    distant = {
        location: file
        for location, file in files.items()
        if location in converted or not all(_leads_to(file, at, location) for at in folders)
    }
    if not distant:
        return source, {}
    model, copies, new_files = deepcopy(source), listed_copies(source), dict[Path, PackedWeights]()
    tensors: dict[str, list[TensorProto]] = {}
    for tensor in external_tensors(model):
        tensors.setdefault(external_entries(tensor).get("location", ""), []).append(tensor)
    for tensor in stored_tensors(model):
        if home := home_of(tensor):
            tensors.setdefault(home, []).append(tensor)
    copies = {name: digest for name, digest in copies.items() if name not in distant}
    taken = {*map(_real, model_paths), *(_real(path_at(folder, name)) for folder in folders for name in missing)}
    for location in (location for location in distant if location in tensors):
        weights = PackedWeights(distant[location], tensors[location])
        name = _name_for(weights, location, model_paths, taken, old_copies)
        places = {_real(path_at(folder, name)) for folder in folders}
        absent = {place for place in places if not place.exists()}
        if absent == places or old_copies.get(name) == weights.digest:
            copies[name] = weights.digest
        new_files |= dict.fromkeys(absent, weights)
        taken |= absent
        weights.point_tensors_at(name)
    list_copies(model, copies)
    return model, new_files


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _leads_to(file: Path, folder: Path, location: str) -> bool:
    path = path_at(folder, location)
    return stays_inside(folder, location) and path.is_file() and path.samefile(file)


def _name_for(
    weights: PackedWeights, location: str, model_paths: Sequence[Path], taken: set[Path], old_copies: Mapping[str, str]
) -> str:
    """Weights keep their own name if that is free and harmless. A file that already holds them serves again."""

    def serves(name: str, folder: Path) -> bool:
        wanted = path_at(folder, name)
        if not stays_inside(folder, name) or _real(wanted) in taken:
            return False
        if os.path.lexists(wanted):
            return weights.is_in(wanted) and not _mode_of(wanted) & ~_mode_of(weights.file) & _READ_BY_OTHERS
        # A model must not get to create hidden files, such as .git/hooks/pre-commit.
        return name not in (location, *old_copies) or not any(part.startswith(".") for part in PurePath(name).parts)

    earlier = (name for name, digest in old_copies.items() if digest == weights.digest)
    names = chain(earlier, [location], (f"{model_paths[0].name}.{number}.data" for number in count(1)))
    return next(name for name in names if all(serves(name, path.parent) for path in model_paths))


def _encoded(model: ModelFile, path: Path) -> list[Piece]:
    too_large = FileError(
        f"cannot write {path}: it would exceed protobuf's limit of 2 GB; keep the weights in external data"
    )
    try:
        pieces = with_weights(model.proto.SerializeToString())
    except (EncodeError, ValueError) as error:
        raise too_large from error
    if byte_count(pieces) > LARGEST_FILE:
        raise too_large
    if (form := formats.file_format(path)) == formats.BINARY:
        return pieces
    try:
        return [formats.to_text(model.whole(), form)]
    except formats.LossyFormatError as error:
        raise FileError(f"cannot write {path}: {error}; use the suffix .onnx") from error
