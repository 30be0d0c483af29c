"""The files that a .pt2 archive may hold."""

from __future__ import annotations

import io
import json
import pickle
import re
import shutil
import zipfile
from collections import OrderedDict
from typing import IO, Any

import torch

from onnxfit.pytorch.archive.names import vet_attribute_path, vet_key
from onnxfit.pytorch.archive.program import vetted
from onnxfit.pytorch.archive.refusal import UntrustedError

_PROGRAM = "models/model.json"
_EXAMPLES = "data/sample_inputs/model.pt"
_TENSOR_LISTS = ("data/weights/model_weights_config.json", "data/constants/model_constants_config.json")
_TENSOR_FILE = r"(weight|tensor)_\d+"
_PLAIN_DATA = re.compile(
    rf"archive_(format|version)|byteorder|\.data/(version|serialization_id)|data/(weights|constants)/{_TENSOR_FILE}"
)
_UNUSED = re.compile(r"extra/.*|.*/|")
_REFUSED = {
    r"data/(aotinductor|mtia|executorch)/.*": "compiled code",
    r"data/constants/(custom|opaque)_obj_.*": "a pickled object",
    r"data/(weights|constants)/.*\.pt": "weights in the pickled format of PyTorch 2.8",
}
_MOST_COMPRESSION = 1000
"""PyTorch does not compress at all."""
_SMALL_ARCHIVE = 2**28
_SCALARS = (type(None), bool, int, float, complex, str, torch.Size, torch.dtype, torch.device)


def copy_vetted(source: IO[bytes], target: IO[bytes]) -> None:
    with zipfile.ZipFile(source) as archive, zipfile.ZipFile(target, "w") as copy:
        for name, member in _members(archive).items():
            if _PLAIN_DATA.fullmatch(name):
                with archive.open(member) as old, copy.open(f"program/{name}", "w", force_zip64=True) as new:
                    shutil.copyfileobj(old, new)
            elif not _UNUSED.fullmatch(name):
                copy.writestr(f"program/{name}", _rewritten(name, archive.read(member)))


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    """By their names within the archive's one folder."""
    listed = archive.infolist()
    if "serialized_exported_program.json" in archive.namelist():
        raise UntrustedError("a program in the pickled format of PyTorch 2.7 and older")
    packed = sum(member.compress_size for member in listed)
    if sum(member.file_size for member in listed) > max(_SMALL_ARCHIVE, _MOST_COMPRESSION * packed):
        raise UntrustedError(f"files that unpack to over {_MOST_COMPRESSION} times their size")
    members: dict[str, zipfile.ZipInfo] = {}
    root = listed[0].filename.partition("/")[0]
    for member in listed:
        folder, _, name = member.filename.partition("/")
        if folder != root:
            raise UntrustedError("a file outside the program's folder", member.filename)
        if name in members:
            raise UntrustedError("two files of one name", name)
        if what := next((what for pattern, what in _REFUSED.items() if re.fullmatch(pattern, name)), None):
            raise UntrustedError(what, name)
        members[name] = member
    return members


def _rewritten(name: str, data: bytes) -> bytes | str:
    if name == _PROGRAM:
        return json.dumps(vetted(json.loads(data)))
    if name in _TENSOR_LISTS:
        return json.dumps({"config": _tensor_list(json.loads(data)["config"])})
    if name == _EXAMPLES:
        return data and _examples(data)
    raise UntrustedError("a file that is no part of an ordinary program", name)


def _tensor_list(entries: dict[str, Any]) -> dict[str, Any]:
    for name, entry in entries.items():
        vet_attribute_path(name)
        if entry["use_pickle"] or not re.fullmatch(_TENSOR_FILE, entry["path_name"]):
            raise UntrustedError("a pickled weight or constant", name)
    return {name: vetted(entry) for name, entry in entries.items()}


def _examples(data: bytes) -> bytes:
    """PyTorch would try its restricted unpickler too, but then fall back on the full one."""
    try:
        examples = torch.load(io.BytesIO(data), weights_only=True, map_location="cpu")
    except (pickle.UnpicklingError, RuntimeError) as error:
        culprit = re.search(r"GLOBAL (\S+)", str(error))
        raise UntrustedError("a pickle of more than tensors as its example inputs", culprit and culprit[1]) from None
    torch.save(_plain(examples), stream := io.BytesIO())
    return stream.getvalue()


def _plain(value: Any) -> Any:
    """A copy, without the attributes that a pickle can set on a tensor or a dict."""
    kind = type(value)
    if kind in (torch.Tensor, torch.nn.Parameter):
        return torch.Tensor.detach(value)
    if kind in (tuple, list):
        return kind(map(_plain, value))
    if kind in (dict, OrderedDict):
        return kind((vet_key(key), _plain(entry)) for key, entry in kind.items(value))
    if kind in _SCALARS:
        return value
    raise UntrustedError("an example input that is not plain data", kind.__name__)
