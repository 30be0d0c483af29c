"""From PyTorch: it exports the model, and the converter lowers every sampling call.

The modules of this package import torch, so they are imported only after `require_pytorch`.
"""

from importlib.util import find_spec

from onnxfit.errors import SetupError


def require_pytorch() -> None:
    for package in ("torch", "onnxscript"):
        if find_spec(package) is None:
            raise SetupError(f"{package} is not installed; install onnxfit's `torch` extra")
