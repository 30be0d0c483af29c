"""The operators that onnxruntime's quantiser and optimisers write.

onnx has no schemas for them, so each rule gives its attributes' defaults and its outputs' types.
"""
