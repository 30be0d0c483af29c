"""How a node says which PyTorch call it stands for: by onnxfit's label, or for a pool by the exporter's notes."""

from __future__ import annotations

import re

from onnx import NodeProto

CALL_KEY = "onnxfit.call"
"""Marks a node that onnxfit lowered. The exporter's record on it no longer says how it was written."""
TRACE_KEY = "pkg.torch.onnx.stack_trace"
_CLASSES_KEY = "pkg.torch.onnx.class_hierarchy"

_ADAPTIVE = re.compile(r"adaptive_?(avg|max)?_?pool|mode *= *.area", re.IGNORECASE)
_GLOBAL = re.compile(r"adaptive_avg_pool[123]d\([\w.]+, *(1|\(1(, *1)*\))\)")
_PLAIN = re.compile(r"(?<!adaptive_)(avg|max)_pool[123]d|scale_factor")
_PLAIN_MODULE = re.compile(r"torch\.nn\.modules\.pooling\.(Avg|Max)Pool")
_WRITTEN_KERNEL = re.compile(r"(?<!adaptive_)_pool[123]d\([\w.]+, *(?:kernel_size=)?(\d+|[(\[][\d, ]+[)\]])[,)]")


def is_adaptive_pool(node: NodeProto) -> bool:
    """Whether the notes say that it was one. It is exported as a plain pool, with the traced size's windows."""
    notes = _exporters_notes(node)
    # The TorchScript exporter starts its trace with the innermost function.
    function = "" if _is_lowered(node) else str(node.doc_string).partition("\n")[0].rpartition(": ")[2]
    return is_adaptive_module(node) or any(map(ends_in_adaptive_pool, (notes.get(TRACE_KEY, ""), function)))


def is_adaptive_module(node: NodeProto) -> bool:
    """Its output size was set before any input was seen."""
    return "torch.nn.modules.pooling.Adaptive" in _exporters_notes(node).get(_CLASSES_KEY, "")


def may_be_adaptive_pool(node: NodeProto) -> bool:
    texts = (node.name, *(entry.value for entry in node.metadata_props))
    return is_adaptive_pool(node) or any("adaptive" in str(text).lower() for text in texts)


def is_plain_pool(node: NodeProto, kernel: list[int]) -> bool:
    """Whether the notes say that the author chose this kernel, so that it does not follow the input's size."""
    notes = _exporters_notes(node)
    if _PLAIN_MODULE.search(notes.get(_CLASSES_KEY, "")):
        return True
    code = _GLOBAL.sub("", _innermost_line(notes.get(TRACE_KEY, "")))  # a global average is exported as a mean
    written = [re.findall(r"\d+", text) for text in _WRITTEN_KERNEL.findall(code)]
    is_written = any([*map(str, kernel)] in (lengths, lengths * len(kernel)) for lengths in written)
    return is_written and not _ADAPTIVE.search(code) and not is_adaptive_pool(node)


def ends_in_adaptive_pool(trace: str) -> bool:
    code = _innermost_line(trace)
    return bool(_ADAPTIVE.search(code)) and not _PLAIN.search(code)


def _innermost_line(trace: str) -> str:
    """The dynamo exporter ends its trace with it."""
    return trace.rstrip("\n ^~").rpartition("\n")[2]


def _exporters_notes(node: NodeProto) -> dict[str, str]:
    return {} if _is_lowered(node) else {entry.key: str(entry.value) for entry in node.metadata_props}


def _is_lowered(node: NodeProto) -> bool:
    return any(entry.key == CALL_KEY for entry in node.metadata_props)
