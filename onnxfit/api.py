"""The Python interface. A model that is passed in is never changed."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from onnx import ModelProto

from converter.conversion import Change, convert_model
from converter.single_call import build_model
from converter.targets import Target
from onnxfit.checking.analysis import Analysis
from onnxfit.checking.report import Assessment, CheckReport
from onnxfit.checking.request import SizeRequest
from onnxfit.files import ModelFile, ModelSource, read_model, write_model


class InexactWarning(UserWarning):
    """The model that was made can differ from PyTorch, in the way that the message says."""


def make(
    op: str,
    inputs: Mapping[str, Sequence[int | str | None]],
    *,
    dtype: Any = "float32",
    opset: int | None = None,
    target: str = "onnxruntime",
    native: bool = False,
    **kwargs: Any,
) -> ModelProto:
    """A model that computes `torch.nn.functional.<op>(input, **kwargs)`.

    `inputs` gives the shape of "input" (theta, for affine_grid) and, for grid_sample, of "grid".
    A name in a shape is a dynamic dim. `native` asks for one node even where that is not exact.
    """
    made = build_model(op, inputs, kwargs, dtype, opset, Target.parse(target), native)
    for note in made.lowered.notes:
        warnings.warn(note, InexactWarning, stacklevel=2)
    return made.model


@dataclass(frozen=True)
class Conversion:
    """What `convert` made. External weights stay in their files: `save` takes them along."""

    model: ModelProto = field(repr=False)
    changes: list[Change]
    _source: Path | None = field(default=None, repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_model(ModelFile(self.model, self._source), Path(path))

    def to_dict(self) -> dict[str, Any]:
        """The report as `onnxfit convert --format json` prints it."""
        return {"format": 1, "changes": [asdict(change) | {"notes": list(change.notes)} for change in self.changes]}


def convert(
    model: ModelSource, *, opset: int | None = None, target: str = "onnxruntime", native: bool = False
) -> Conversion:
    """Replace the nodes that stand for PyTorch's sampling calls by standard ONNX that computes the same."""
    source = read_model(model)
    converted, changes = convert_model(source.proto, opset, Target.parse(target), native, source.folder)
    return Conversion(converted, changes, source.path)


def check(
    model: ModelSource,
    *,
    shapes: Mapping[str, Sequence[int | str | None]] | None = None,
    dims: Mapping[str, int | range] | None = None,
    values: Mapping[str, Any] | None = None,
) -> CheckReport:
    """Work out every tensor's shape, and say which input sizes the model accepts.

    `shapes` pins inputs' shapes, `dims` pins named dims or gives them a range, and `values` pins small inputs.
    """
    return CheckReport(Assessment(Analysis(read_model(model), SizeRequest(shapes or {}, dims or {}, values or {}))))
