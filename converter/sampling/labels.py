"""How a node says which PyTorch call onnxfit wrote it for."""

CALL_KEY = "onnxfit.call"
"""Marks a node that onnxfit lowered. The exporter's record on it no longer says how it was written."""
