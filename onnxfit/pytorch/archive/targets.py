"""The operators that a program may call: those that only compute. PyTorch would take any name under `torch`."""

from __future__ import annotations

import importlib
import re
from functools import cache

import torch

from onnxfit.pytorch.archive.refusal import UntrustedError

_FUNCTIONS = re.compile(
    r"""_operator\.(getitem|eq|ne|le|ge|lt|gt|neg|pos|abs|add|sub|mul|truediv|floordiv|mod|pow|and_|or_|xor|[lr]shift)
    |math\.(trunc|floor|ceil)
    |torch\._?sym_(not|int|float|ite|max|min|sum|sqrt)
    |torch\._functorch\.predispatch\.(_(add|remove)_batch_dim|_vmap_(in|de)crement_nesting|lazy_load_decompositions)
    |torch\.ops\.higher_order\.(cond|while_loop|map_impl|scan|associative_scan|invoke_subgraph|out_dtype
        |flex_attention|wrap_with_set_grad_enabled|wrap_with_autocast)""",
    re.VERBOSE,
)
_OPERATOR = re.compile(
    r"torch\.ops\.(aten|prims|onnx|onnx_symbolic|quantized_decomposed|torchvision|onnxfit)\.(\w+)\.(\w+)", re.ASCII
)
_LIBRARIES = {"torchvision": "torchvision", "quantized_decomposed": "torch.ao.quantization.fx._decomposed"}
"""Importing one registers its operators."""
_OPTIONS = re.compile(
    r"""(rounding_|pad_)?mode|padding(_side)?|reduce|approximate|interpolation|norm|p|ord|side|indexing|UPLO|driver
    |equation|(assert_)?msg|api_name|activation""",
    re.VERBOSE,
)
"""The string arguments that choose how to compute. Others name a file, or are printed."""


@cache
def vet_target(target: str) -> None:
    if not _FUNCTIONS.fullmatch(target) and not _only_computes(target):
        raise UntrustedError("a call of something other than a known tensor operator", target)


def _only_computes(target: str) -> bool:
    if not (match := _OPERATOR.fullmatch(target)):
        return False
    namespace, name, overload = match.groups()
    if namespace in _LIBRARIES:
        importlib.import_module(_LIBRARIES[namespace])
    operator = getattr(getattr(getattr(torch.ops, namespace), name, None), overload, None)
    # TorchScript's builtins, such as aten::save, share the namespace but have no kernel.
    if not isinstance(operator, torch._ops.OpOverload) or not torch._C._dispatch_has_kernel(operator._name):
        return False
    return namespace != "aten" or all(
        _OPTIONS.fullmatch(argument.name)
        for argument in operator._schema.arguments
        if re.search("str|Storage", str(argument.type))
    )
