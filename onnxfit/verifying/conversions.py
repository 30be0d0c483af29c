"""Verifying a model that was made from another one."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.util import find_spec

from converter.change import Change
from onnxfit.analysis.request import SizeRequest
from onnxfit.errors import RefusedError
from onnxfit.files import ModelFile
from onnxfit.verifying.probes import probes_for, repaired_values
from onnxfit.verifying.references import OnnxReference
from onnxfit.verifying.report import SOURCE_MODEL, Omission, Verification
from onnxfit.verifying.runner import CALLS, OUTPUTS
from onnxfit.verifying.trials import Scope
from onnxfit.verifying.verifier import verify_with


def verify_conversion(
    result: ModelFile, source: ModelFile, changes: Sequence[Change], request: SizeRequest | None = None
) -> Verification:
    """Compare each output with the source model's, and each replaced call with PyTorch."""
    reference, probes, omissions = None, [], []
    try:
        reference = OnnxReference(SOURCE_MODEL, source, result, repaired_values(changes, source.proto.graph))
    except RefusedError as error:
        omissions.append(Omission(OUTPUTS, f"the source does not run: {error}"))
    calls = [change for change in changes if change.call]
    if calls and find_spec("torch") is None:
        omissions.append(Omission(CALLS, "PyTorch is not installed"))
        calls = []
    for library in dict.fromkeys(change.call.library for change in calls):
        if find_spec(package := library.partition(".")[0]) is None:
            omissions.append(Omission(CALLS, f"{package} is not installed"))
            calls = [change for change in calls if change.call.library != library]
    for change, probe in zip(calls, probes_for(calls, source.proto.graph), strict=True):
        if probe:
            probes.append(probe)
        else:
            omissions.append(Omission(f"call {change.node}", "it is inside a subgraph or a function"))
    return verify_with(result, reference, Scope(request or SizeRequest()), probes, omissions)
