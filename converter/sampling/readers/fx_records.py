"""The line that PyTorch's dynamo exporter leaves on each node, naming the call that the node came from.

    %up : [num_users=1] = call_function[target=torch.ops.aten.upsample_nearest2d.vec](args = (%x, [3, 256], None), ...

The text is matched against a small grammar, and never evaluated.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TypeAlias

from onnx import NodeProto

from converter.sampling.labels import CALL_KEY

RECORD_KEY = "pkg.torch.onnx.fx_node"

_LONGEST_RECORD = 2000
_SCALAR = r"%\w+|[A-Za-z_]\w*|-?(?:inf|\d{1,20}(?:\.\d+)?(?:e[-+]?\d{1,3})?)"
_ARGUMENT = rf"{_SCALAR}|\[(?:(?:{_SCALAR})(?:, (?:{_SCALAR}))*)?\]"
_RECORD = re.compile(
    r"%(\w+) : \[[^\]]*\] = call_function\[target=([\w.]+)\]"
    rf"\(args = \(((?:{_ARGUMENT})(?:, (?:{_ARGUMENT}))*),?\), kwargs = \{{\}}\)",
    re.ASCII,
)
_WORDS = {"None": None, "True": True, "False": False}


@dataclass(frozen=True)
class ResultOf:
    """The result of another call."""

    name: str


Scalar: TypeAlias = ResultOf | str | float | None


@dataclass(frozen=True)
class Record:
    name: str
    target: str
    arguments: tuple[Scalar | tuple[Scalar, ...], ...]

    @property
    def aten_name(self) -> str:
        """Such as `add`. Empty for a call of anything but an ATen operator."""
        return self.target.split(".")[3] if self.target.startswith("torch.ops.aten.") else ""


def record_of(node: NodeProto) -> Record | None:
    metadata = {entry.key: entry.value for entry in node.metadata_props}
    text = metadata.get(RECORD_KEY)
    return parse_record(text) if isinstance(text, str) and CALL_KEY not in metadata else None


def parse_record(text: str) -> Record | None:
    """None for anything but a call whose arguments are scalars and flat lists."""
    if len(text) > _LONGEST_RECORD or not (match := _RECORD.fullmatch(text)):
        return None
    arguments = (
        tuple(map(_scalar, re.findall(_SCALAR, argument))) if argument.startswith("[") else _scalar(argument)
        for argument in re.findall(_ARGUMENT, match[3])
    )
    return Record(match[1], match[2], tuple(arguments))


def _scalar(text: str) -> Scalar:
    if text.startswith("%"):
        return ResultOf(text[1:])
    if text.isidentifier():
        return _WORDS.get(text, text)
    return int(text) if text.lstrip("-").isdigit() else float(text)
