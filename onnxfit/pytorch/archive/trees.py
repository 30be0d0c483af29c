"""How a program's inputs and outputs nest. PyTorch imports the modules that such a tree names."""

from __future__ import annotations

import json
from typing import Any

from onnxfit.pytorch.archive.names import vet_key, vet_name
from onnxfit.pytorch.archive.refusal import UntrustedError

_SEQUENCES = ("builtins.tuple", "builtins.list", "torch.fx.immutable_collections.immutable_list")
_MAPPINGS = ("builtins.dict", "collections.OrderedDict", "torch.fx.immutable_collections.immutable_dict")


def vetted_inputs(text: str) -> str:
    version, tree = json.loads(text)
    _vet_input(tree)
    for arguments in tree["children_spec"]:
        for keyword in _keys(arguments) or ():
            vet_name(keyword)
    return json.dumps([version, tree])


def plain_outputs(text: str) -> str:
    """ONNX outputs are flat, so a class such as transformers' ModelOutput need not be imported to hold them."""
    version, tree = json.loads(text)
    return json.dumps([version, _plain(tree)])


def _vet_input(tree: dict[str, Any]) -> None:
    if tree["type"] in _MAPPINGS and (keys := _keys(tree)) is not None:
        for key in keys:
            vet_key(key)
    elif (tree["type"], tree["context"]) not in [(None, None), *((kind, "null") for kind in _SEQUENCES)]:
        raise UntrustedError("an input that is not a tuple, a list or a dict with plain keys", tree["type"])
    for child in tree["children_spec"]:
        _vet_input(child)


def _plain(tree: dict[str, Any]) -> dict[str, Any]:
    if tree["type"] is None:
        return {"type": None, "context": None, "children_spec": []}
    keys = _keys(tree)
    kinds = _SEQUENCES if keys is None else _MAPPINGS
    return {
        "type": tree["type"] if tree["type"] in kinds else kinds[0],
        "context": json.dumps(keys),
        "children_spec": [_plain(child) for child in tree["children_spec"]],
    }


def _keys(tree: dict[str, Any]) -> list[str | int] | None:
    """Where the context is one plain key for each child."""
    try:
        keys = json.loads(tree["context"])
    except (TypeError, ValueError):
        return None
    is_plain = isinstance(keys, list) and all(type(key) in (str, int) for key in keys)
    return keys if is_plain and len(keys) == len(tree["children_spec"]) else None
