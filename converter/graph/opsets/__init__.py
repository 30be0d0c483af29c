"""Moving one node to another opset.

onnx's version converter is not used: it has few adapters downwards, and some of them change the result.
"""

from converter.graph.opsets.moving import Move, moved, rewritten, written
from converter.graph.opsets.operations import OpsetError

__all__ = ["Move", "OpsetError", "moved", "rewritten", "written"]
