"""Verifying any model against a module, a program or another ONNX model."""

from __future__ import annotations

import os
import warnings
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnx import ModelProto

from converter import InvalidCallError
from onnxfit.analysis.analysis import Analysis
from onnxfit.analysis.request import SizeRequest
from onnxfit.errors import FileError, RefusedError
from onnxfit.files import ModelFile, ModelSource, is_program, read_model
from onnxfit.files.formats import EXPORT_FIRST
from onnxfit.pytorch import require_pytorch
from onnxfit.running.comparing.differences import in_type
from onnxfit.running.feeds import with_arrays
from onnxfit.verifying.references import OnnxReference, Reference, Step, fixed_sizes
from onnxfit.verifying.report import PYTORCH, Verification
from onnxfit.verifying.trials import Scope, Trials
from onnxfit.verifying.verifier import verify_with
from shapeinf.errors import SizeError
from shapeinf.values import NumpyArray

if TYPE_CHECKING:
    from torch.export import ExportedProgram

    from onnxfit.pytorch.eager import EagerModel
    from onnxfit.pytorch.source import ExportSource


def verify_model(
    model: ModelFile,
    reference: Any,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    scope: Scope,
    trust: bool = False,
) -> Verification:
    """A path that ends in .pt2 is a program. With `trust`, it is loaded even if that can run code."""
    check_scope(model, scope)
    is_path = isinstance(reference, str | os.PathLike)
    if isinstance(reference, ModelProto | ModelFile) or (is_path and not is_program(Path(reference))):
        if args or kwargs:
            raise TypeError("args and kwargs are a module's example; for an ONNX reference give `inputs`")
        other = reference if isinstance(reference, ModelFile) else _read_reference(reference)
        if len(other.input_names) != len(model.input_names):
            ours, theirs = (", ".join(file.input_names) or "nothing" for file in (model, other))
            raise SizeError(f"the model takes {ours}, but the reference takes {theirs}")
        start = fixed_sizes(other, Analysis(model, scope.request))
        scope = _within_memory(model, replace(with_example(scope, {}), start=start))
        try:
            loaded = OnnxReference("the reference", other, model)
        except RefusedError as error:
            raise RefusedError(f"{other.name or 'the reference'} cannot be used as a reference: {error}") from error
        return verify_with(model, loaded, scope)
    if scope.request.pins_sizes or scope.more_sizes:
        _within_memory(model, scope)
    require_pytorch()
    from onnxfit.pytorch.archive import read_program
    from onnxfit.pytorch.eager import EagerModel

    source = read_program(Path(reference), trust) if is_path else reference
    eager = EagerModel(source, args, kwargs, model.proto)
    verification = _verify_eager(model, eager, scope)
    if eager.is_training and any(run.is_wrong or run.omissions for run in verification.runs[:1]):
        warnings.warn("the module is in training mode, which changes dropout and batch norm; call eval()", stacklevel=3)
    return verification


def _within_memory(model: ModelFile, scope: Scope) -> Scope:
    """Sizes past the limit are refused before a reference is loaded."""
    with suppress(RefusedError):  # the report will say that no size runs
        Trials(model, scope).refuse_huge_sizes()
    return scope


def _read_reference(source: ModelSource) -> ModelFile:
    try:
        return read_model(source)
    except FileError as error:
        advice = "a reference must be an ONNX model, or a .pt2 file from torch.export.save"
        raise FileError(str(error).replace(EXPORT_FIRST, advice)) from error


def verify_export(model: ModelFile, source: ExportSource, traced: ExportedProgram) -> Verification:
    from onnxfit.pytorch.eager import EagerModel

    return _verify_eager(model, EagerModel(source.program, source.args, source.kwargs, model.proto, traced), Scope())


def _verify_eager(model: ModelFile, eager: EagerModel, scope: Scope) -> Verification:
    return verify_with(model, PyTorchReference(eager), scope_of(eager, scope))


def scope_of(eager: EagerModel, scope: Scope) -> Scope:
    request = replace(scope.request, values={**eager.integers, **scope.request.values})
    return replace(with_example(scope, eager.example), request=request, exported_for=eager.ranges)


def with_example(scope: Scope, example: Mapping[str, NumpyArray]) -> Scope:
    """Without one of the reference's own, the user's first inputs serve."""
    if example or not scope.more_inputs:
        return replace(scope, example=example)
    return replace(scope, example=scope.more_inputs[0], more_inputs=scope.more_inputs[1:])


def check_scope(model: ModelFile, scope: Scope) -> None:
    """A mistake in what was asked is an error, and not something that was left uncompared."""
    request = scope.request
    if scope.tolerance is not None and not 0 < scope.tolerance <= 1:
        raise InvalidCallError(f"the tolerance is a share of a value, above 0 and at most 1, not {scope.tolerance}")
    asked = [request] if request != SizeRequest() else []
    asked += [with_arrays(replace(request, dims=request.pinned_dims), arrays) for arrays in scope.more_inputs]
    for sizes in scope.more_sizes:
        for name in sizes.keys() & request.pinned_dims.keys():
            raise SizeError(f"dim '{name}' is pinned, so an extra run cannot give it another size")
        if any(isinstance(size, range) for size in sizes.values()):
            raise SizeError("an extra run needs one number for each dim, not a range")
        asked.append(replace(request, dims={**request.pinned_dims, **sizes}))
    for one_request in asked:
        for conflict in Analysis(model, one_request).inputs.conflicts:
            raise SizeError(str(conflict))


class PyTorchReference(Reference):
    name = PYTORCH

    def __init__(self, eager: EagerModel) -> None:
        self._eager, self.is_traced, self.is_half = eager, eager.is_program, eager.is_half

    def run(self, feeds: Mapping[str, NumpyArray]) -> dict[str, Any]:
        return self._eager.run(self._like_example(feeds))

    def steps(self, feeds: Mapping[str, NumpyArray]) -> Mapping[Hashable, Step]:
        return {key: Step(value, place) for key, (value, place) in self._eager.steps(self._like_example(feeds)).items()}

    def _like_example(self, feeds: Mapping[str, NumpyArray]) -> dict[str, NumpyArray]:
        return {name: in_type(array, self._eager.example.get(name, array).dtype) for name, array in feeds.items()}
