"""The opsets that onnxfit writes."""

from onnx import defs

from converter.errors import InvalidCallError

OLDEST_OPSET = 11
"""The first whose Resize can place samples as PyTorch does."""


def checked_opset(opset: int) -> int:
    if opset not in range(OLDEST_OPSET, defs.onnx_opset_version() + 1):
        raise InvalidCallError(f"the opset must be from {OLDEST_OPSET} to {defs.onnx_opset_version()}, not {opset!r}")
    return int(opset)
