"""Moving one node to another opset.

onnx's version converter is not used: it has few adapters downwards, and some of them change the result.
"""
