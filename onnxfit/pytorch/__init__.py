"""From PyTorch: it exports the model, and the converter lowers every sampling call.

The modules of this package import torch, so they are imported only after `require_pytorch`.
"""

import re
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name

from onnxfit.errors import SetupError

_OLDEST_TORCH = (2, 12)
_PRIVATE_NAMES = (
    "onnxscript.optimizer._constant_folding:registry.op_evaluators",
    "onnxscript.rewriter._matcher:SimplePatternMatcher._match_constant",
    "onnxscript.rewriter:_DEFAULT_REWRITE_RULES",
    "torch._decomp:decomposition_table",
    "torch._export.non_strict_utils:_NonStrictTorchFunctionHandler._override",
    "torch._guards:TracingContext.extract_stack",
    "torch._ops:OpOverload",
    "torch.export.exported_program:_get_shape_env",
    "torch.fx.experimental.sym_node:SymNode.guard_bool",
    "torch.fx.experimental.sym_node:SymNode.guard_float",
    "torch.fx.experimental.sym_node:SymNode.guard_int",
    "torch.fx.experimental.sym_node:SymNode.expect_true",
    "torch.fx.experimental.symbolic_shapes:ShapeEnv._maybe_guard_rel",
    "torch.fx.experimental.symbolic_shapes:ShapeEnv._suppress_guards_tls",
    "torch.fx.experimental.symbolic_shapes:uninteresting_files",
    "torch.nn.modules.batchnorm:_BatchNorm",
    "torch.nn.modules.dropout:_DropoutNd",
    "torch.ops:aten.pad.default._schema",
    "torch.utils._pytree:tree_flatten",
)


def require_pytorch() -> None:
    for package in ("torch", "onnxscript"):
        if find_spec(package) is None:
            raise SetupError(f"{package} is not installed; install onnxfit's `torch` extra")
    import torch

    if tuple(map(int, re.findall(r"\d+", torch.__version__)[:2])) < _OLDEST_TORCH:
        oldest = ".".join(map(str, _OLDEST_TORCH))
        raise SetupError(f"torch {torch.__version__} is too old; onnxfit needs {oldest} or newer")
    for name in _PRIVATE_NAMES:
        try:
            resolve_name(name)
        except (ImportError, AttributeError):
            library = import_module(name.partition(".")[0])
            raise SetupError(
                f"{library.__name__} {library.__version__} has no {name.replace(':', '.')}, which onnxfit relies on;"
                f" install a newer onnxfit or another {library.__name__}"
            ) from None
